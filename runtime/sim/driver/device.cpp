#include "runtime/sim/driver/device.h"

#include <mutex>

namespace graphc::sim {
namespace {

struct LockedDevice {
  std::recursive_mutex mutex;
  Device device;
  bool in_call = false;
};

// Never destroyed: callers may still free things from their own static destructors.
LockedDevice& locked_device() {
  static auto* const instance = new LockedDevice;
  return *instance;
}

// Has no destructor, for the same reason.
thread_local char error_text[2048];

// `call` may be empty.
void set_error(std::string_view call, std::string_view message) {
  *fmt::format_to_n(error_text, sizeof error_text - 1, "{}{}{}", call, call.empty() ? "" : ": ",
                    message)
       .out = '\0';
}

void check_call(Device& device, Needs needs) {
  if (device.calls_until_failure > 0 && --device.calls_until_failure == 0) {
    throw Failure(device.planned_failure, "graphcSimFailCall made this call fail");
  }
  if (needs != Needs::kNothing && !device.initialized) {
    throw Failure(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  }
  if (needs != Needs::kContext) return;
  if (context_depth() == 0) {
    throw Failure(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  }
  if (device.context_references == 0) {
    throw Failure(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the primary context has been released");
  }
  if (device.streams.fault()) throw Failure(*device.streams.fault());
}

}  // namespace

void Device::destroy_context() {
  streams.destroy_all();
  executable_graphs.all().clear();
  graphs.all().clear();
  functions.all().clear();
  modules.all().clear();
  memory.clear();
}

size_t Device::object_count() {
  return context_references + memory.allocation_count() + streams.object_count() +
         modules.all().size() + graphs.all().size() + executable_graphs.all().size();
}

void Device::require_release(CudaRelease since) const {
  if (release >= since) return;
  throw Failure(CUDA_ERROR_NOT_SUPPORTED, "it came with CUDA {}, and the driver is for {}",
                since.text(), release.text());
}

void Device::require_early_starts() const {
  if (architecture.has(Feature::kDependentLaunch)) return;
  throw Failure(CUDA_ERROR_NOT_SUPPORTED,
                "programmatic stream serialization needs {}, and the simulator is {}",
                first_gpu_with(Feature::kDependentLaunch).name, architecture.name);
}

int& context_depth() {
  thread_local int depth = 0;
  return depth;
}

const char* last_error() {
  return error_text;
}

CUresult driver_call(const char* name, Needs needs, const std::function<void(Device&)>& body) {
  LockedDevice& locked = locked_device();
  const std::lock_guard lock(locked.mutex);
  if (std::exchange(locked.in_call, true)) {
    set_error(name, "a host function must not call the driver");
    return CUDA_ERROR_NOT_PERMITTED;
  }
  CUresult result = CUDA_SUCCESS;
  try {
    check_call(locked.device, needs);
    body(locked.device);
  } catch (const Failure& failure) {
    // A fault has nothing to do with the call at which it surfaces.
    const std::optional<Failure>& fault = locked.device.streams.fault();
    const bool is_fault = fault && std::string_view(fault->what()) == failure.what();
    set_error(is_fault ? "" : name, failure.what());
    result = failure.code();
  } catch (const std::bad_alloc&) {
    set_error(name, "the host is out of memory");
    result = CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    set_error(name, fmt::format("a bug in the simulator: {}", error.what()));
    result = CUDA_ERROR_UNKNOWN;
  }
  locked.in_call = false;
  return result;
}

void with_device(const std::function<void(Device&)>& body) {
  LockedDevice& locked = locked_device();
  const std::lock_guard lock(locked.mutex);
  body(locked.device);
}

}  // namespace graphc::sim
