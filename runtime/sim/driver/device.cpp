#include "runtime/sim/driver/device.h"

#include <algorithm>
#include <mutex>

namespace graphc::sim {
namespace {

struct LockedSystem {
  std::recursive_mutex mutex;
  System system;
  bool in_call = false;
};

// Never destroyed: callers may still free things from their own static destructors.
LockedSystem& locked_system() {
  static auto* const instance = new LockedSystem;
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

void check_call(System& system, Device& device, Needs needs) {
  if (system.calls_until_failure > 0 && --system.calls_until_failure == 0) {
    throw Failure(system.planned_failure, "graphcSimFailCall made this call fail");
  }
  if (needs != Needs::kNothing && system.device_count == 0) {
    throw Failure(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  }
  if (needs != Needs::kContext) return;
  if (context_stack().depth == 0) {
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

bool System::has_context() const {
  return std::any_of(devices.begin(), devices.end(),
                     [](const Device& each) { return each.context_references > 0; });
}

Device& System::device(CUdevice ordinal) {
  if (ordinal >= 0 && ordinal < device_count) return devices[ordinal];
  throw Failure(CUDA_ERROR_INVALID_DEVICE, "there is no device {}", ordinal);
}

CUdevice System::ordinal_of(CUcontext retained) const {
  for (CUdevice ordinal = 0; ordinal < device_count; ++ordinal) {
    if (retained == primary_context(ordinal) && devices[ordinal].context_references > 0) {
      return ordinal;
    }
  }
  throw Failure(CUDA_ERROR_INVALID_CONTEXT, "the context is not a retained primary one");
}

CUcontext System::primary_context(CUdevice ordinal) {
  return reinterpret_cast<CUcontext>(uintptr_t{0x10} + ordinal);
}

System& the_system() {
  return locked_system().system;
}

void ContextStack::push(CUdevice ordinal) {
  if (depth == ordinals.size()) {
    throw Failure(CUDA_ERROR_OUT_OF_MEMORY, "this thread has pushed {} contexts", depth);
  }
  ordinals[depth++] = ordinal;
}

ContextStack& context_stack() {
  thread_local ContextStack stack{};
  return stack;
}

const char* last_error() {
  return error_text;
}

CUresult driver_call(const char* name, Needs needs, const std::function<void(Device&)>& body) {
  LockedSystem& locked = locked_system();
  const std::lock_guard lock(locked.mutex);
  if (std::exchange(locked.in_call, true)) {
    set_error(name, "a host function must not call the driver");
    return CUDA_ERROR_NOT_PERMITTED;
  }
  CUresult result = CUDA_SUCCESS;
  Device& device = locked.system.devices[context_stack().depth > 0 ? context_stack().top() : 0];
  try {
    check_call(locked.system, device, needs);
    body(device);
  } catch (const Failure& failure) {
    // A fault has nothing to do with the call at which it surfaces.
    const std::optional<Failure>& fault = device.streams.fault();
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

void with_system(const std::function<void(System&)>& body) {
  LockedSystem& locked = locked_system();
  const std::lock_guard lock(locked.mutex);
  body(locked.system);
}

}  // namespace graphc::sim
