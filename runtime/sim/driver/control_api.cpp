// The entry points of sim_api.h that concern whole devices, and the names of errors.
#include "runtime/sim/driver/device.h"

using namespace graphc::sim;

namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define GRAPHC_ERROR(name, description)                 \
  ErrorText {                                           \
    CUDA_ERROR_##name, "CUDA_ERROR_" #name, description \
  }
constexpr ErrorText kErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    GRAPHC_ERROR(INVALID_VALUE, "an argument is invalid"),
    GRAPHC_ERROR(OUT_OF_MEMORY, "out of memory"),
    GRAPHC_ERROR(NOT_INITIALIZED, "the driver is not initialized"),
    GRAPHC_ERROR(DEINITIALIZED, "the driver is shutting down"),
    GRAPHC_ERROR(NO_DEVICE, "there is no usable device"),
    GRAPHC_ERROR(INVALID_DEVICE, "there is no such device"),
    GRAPHC_ERROR(INVALID_IMAGE, "the module image is invalid"),
    GRAPHC_ERROR(INVALID_CONTEXT, "there is no valid context"),
    GRAPHC_ERROR(NO_BINARY_FOR_GPU, "the module has no code for this device"),
    GRAPHC_ERROR(INVALID_PTX, "the PTX cannot be loaded"),
    GRAPHC_ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    GRAPHC_ERROR(INVALID_HANDLE, "a handle is invalid"),
    GRAPHC_ERROR(ILLEGAL_STATE, "the object is in the wrong state for this call"),
    GRAPHC_ERROR(NOT_FOUND, "there is no such symbol"),
    GRAPHC_ERROR(NOT_READY, "the work has not finished"),
    GRAPHC_ERROR(ILLEGAL_ADDRESS, "memory was accessed out of bounds"),
    GRAPHC_ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    GRAPHC_ERROR(CONTEXT_IS_DESTROYED, "the context has been destroyed"),
    GRAPHC_ERROR(MISALIGNED_ADDRESS, "memory was accessed at a misaligned address"),
    GRAPHC_ERROR(LAUNCH_FAILED, "work on the device failed"),
    GRAPHC_ERROR(NOT_PERMITTED, "the call is not permitted"),
    GRAPHC_ERROR(NOT_SUPPORTED, "the call is not supported"),
    GRAPHC_ERROR(STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture"),
    GRAPHC_ERROR(STREAM_CAPTURE_INVALIDATED, "the capture has been invalidated"),
    GRAPHC_ERROR(STREAM_CAPTURE_MERGE, "the call would merge two captures"),
    GRAPHC_ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    GRAPHC_ERROR(STREAM_CAPTURE_UNJOINED, "a forked stream has not rejoined the capture"),
    GRAPHC_ERROR(STREAM_CAPTURE_ISOLATION, "the capture would depend on work outside it"),
    GRAPHC_ERROR(STREAM_CAPTURE_IMPLICIT, "the null stream would depend on a capture"),
    GRAPHC_ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    GRAPHC_ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    GRAPHC_ERROR(UNKNOWN, "unknown error"),
};
#undef GRAPHC_ERROR

CUresult look_up(CUresult code, const char* ErrorText::*field, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*field;
  }
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGetErrorName(CUresult error, const char** name) {
  return look_up(error, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult error, const char** description) {
  return look_up(error, &ErrorText::description, description);
}

const char* graphcSimLastError() {
  return last_error();
}

void graphcSimReadCounters(GraphcSimCounters* counters) {
  with_system([&](System& system) {
    *counters = system.counters;
    for (Device& device : system.devices) {
      counters->live_device_bytes += device.memory.live_bytes();
      counters->live_objects += device.object_count();
    }
  });
}

void graphcSimSetThreads(int threads) {
  with_system([&](System& system) {
    for (Device& device : system.devices) device.runner.set_threads(threads);
  });
}

uint64_t graphcSimFailCall(uint64_t nth, int code) {
  uint64_t remaining = 0;
  with_system([&](System& system) {
    remaining = std::exchange(system.calls_until_failure, nth);
    system.planned_failure = static_cast<CUresult>(code);
  });
  return remaining;
}

void graphcSimClearFault() {
  with_system([](System& system) {
    for (Device& device : system.devices) device.streams.clear_fault();
  });
}
