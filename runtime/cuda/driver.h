// The one table through which the runtime reaches the CUDA driver, or the simulator in its place.
#pragma once

#include <cuda.h>

#include <string>

#include "core/support/error.h"
#include "core/support/shared_library.h"
#include "core/target/cuda_release.h"
#include "runtime/sim/sim_api.h"

// cuda.h renames some of these by macro, to the versions that its prototypes describe. The oldest
// driver must have each of those.
#define GRAPHC_DRIVER_FUNCTIONS(X)     \
  X(cuInit)                            \
  X(cuGetErrorName)                    \
  X(cuGetErrorString)                  \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetName)                   \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceTotalMem)                  \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuCtxPushCurrent)                  \
  X(cuCtxPopCurrent)                   \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuModuleGetFunction)               \
  X(cuFuncSetAttribute)                \
  X(cuLaunchKernel)                    \
  X(cuTensorMapEncodeTiled)            \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemHostAlloc)                    \
  X(cuMemHostGetDevicePointer)         \
  X(cuPointerGetAttributes)            \
  X(cuMemFreeHost)                     \
  X(cuMemcpyHtoDAsync)                 \
  X(cuMemcpyDtoHAsync)                 \
  X(cuMemcpyDtoDAsync)                 \
  X(cuMemcpyPeerAsync)                 \
  X(cuMemcpy2DAsync)                   \
  X(cuMemsetD2D8Async)                 \
  X(cuMemsetD8Async)                   \
  X(cuStreamCreate)                    \
  X(cuStreamDestroy)                   \
  X(cuStreamSynchronize)               \
  X(cuStreamWaitEvent)                 \
  X(cuStreamIsCapturing)               \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuGraphCreate)                     \
  X(cuGraphAddKernelNode)              \
  X(cuGraphAddMemcpyNode)              \
  X(cuGraphAddMemsetNode)              \
  X(cuGraphAddEventRecordNode)         \
  X(cuGraphInstantiateWithFlags)       \
  X(cuGraphLaunch)                     \
  X(cuGraphDestroy)                    \
  X(cuGraphExecDestroy)                \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventRecord)                     \
  X(cuEventSynchronize)

#define GRAPHC_SIMULATOR_FUNCTIONS(X) \
  X(graphcSimReadCounters)            \
  X(graphcSimLastError)               \
  X(graphcSimSetThreads)              \
  X(graphcSimSetLaunchRegions)        \
  X(graphcSimMarkUninitialized)       \
  X(graphcSimMarkBeforeNext)

// Calls a driver function, and throws if it fails.
#define GRAPHC_CUDA(driver, function, ...) (driver).check((driver).function(__VA_ARGS__), #function)

namespace graphc {

inline constexpr CudaRelease kOldestDriver = {12, 2};

// A kernel went wrong. The driver says so at some later call, and then refuses all work.
class DeviceFault : public InternalError {
 public:
  using InternalError::InternalError;
};

class Driver {
 public:
  // Both throw EnvironmentError if the library is missing or too old.
  static Driver load_cuda();
  // $GRAPHC_SIMULATOR if that is set, else libgraphc_sim.so beside this binary or in ../lib.
  static Driver load_simulator();

  CudaRelease version() const { return version_; }
  bool is_simulator() const { return graphcSimLastError != nullptr; }
  // All zero with a real driver.
  GraphcSimCounters simulator_counters() const {
    GraphcSimCounters counters = {};
    if (is_simulator()) graphcSimReadCounters(&counters);
    return counters;
  }
  const SharedLibrary& library() const { return library_; }

  // A failure that only wrong code can cause is an InternalError, any other an EnvironmentError.
  void check(CUresult result, const char* function) const {
    if (result != CUDA_SUCCESS) fail(result, function);
  }

#define GRAPHC_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-*)
  GRAPHC_DRIVER_FUNCTIONS(GRAPHC_DECLARE)
  GRAPHC_SIMULATOR_FUNCTIONS(GRAPHC_DECLARE)  // null with a real driver
#undef GRAPHC_DECLARE
  // The first cuEventElapsedTime. cuda.h gives that name to one that came with CUDA 12.8.
  CUresult (*elapsed_time)(float*, CUevent, CUevent) = nullptr;
  decltype(&::cuGraphAddDependencies_v2) cuGraphAddDependencies_v2 = nullptr;  // null before 12.3

 private:
  explicit Driver(const std::string& path);
  [[noreturn]] void fail(CUresult result, const char* function) const;

  SharedLibrary library_;
  CudaRelease version_;
};

}  // namespace graphc
