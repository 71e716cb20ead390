// Entry points for the devices and their primary contexts.
#include <cstdio>

#include "runtime/sim/driver/persona.h"

using namespace graphc::sim;

namespace {

// This file is compiled for any processor, so it can tell whether the interpreter would run.
void check_processor() {
#ifdef GRAPHC_SIM_EXTENSIONS
  for (const char* extension : {GRAPHC_SIM_EXTENSIONS}) {
    if (graphc::processor_has(extension)) continue;
    throw Failure(CUDA_ERROR_NO_DEVICE,
                  "the simulator was built for processors with {}, and this one has none; build it "
                  "with -D{}=OFF",
                  extension, GRAPHC_SIM_OPTION);
  }
#endif
}

CUresult device_call(const char* name, CUdevice ordinal, const std::function<void(Device&)>& body) {
  return driver_call(name, Needs::kInitialization,
                     [&](Device&) { body(the_system().device(ordinal)); });
}

CUcontext current_context() {
  return context_stack().depth == 0 ? nullptr : System::primary_context(context_stack().top());
}

uint32_t attribute_value(const graphc::Target& architecture, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return architecture.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return architecture.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return architecture.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kLanes;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kMaxThreadsPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: return kMaxBlockSize[0];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return kMaxBlockSize[1];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return kMaxBlockSize[2];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return kMaxGridSize[0];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: return kMaxGridSize[1];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return kMaxGridSize[2];
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return architecture.block_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return architecture.shared_bytes;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return architecture.shared_bytes - architecture.block_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return architecture.level2_cache_bytes;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS: return 1;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return 0;
    default:
      throw Failure(CUDA_ERROR_INVALID_VALUE, "the simulator has no attribute {}", int{attribute});
  }
}

}  // namespace

CUresult cuInit(unsigned int flags) {
  return driver_call(__func__, Needs::kNothing, [&](Device&) {
    if (flags != 0) throw Failure(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    check_processor();
    // A process may try one architecture after the other, but no context sees it change.
    System& system = the_system();
    if (system.has_context()) return;
    for (Device& device : system.devices) {
      device.architecture = chosen_architecture();
      device.release = chosen_release();
    }
    system.device_count = chosen_device_count();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return driver_call(__func__, Needs::kNothing, [&](Device& device) {
    const graphc::CudaRelease release =
        the_system().has_context() ? device.release : chosen_release();
    out(version) = 1000 * release.major + 10 * release.minor;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(__func__, Needs::kInitialization,
                     [&](Device&) { out(count) = the_system().device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return device_call(__func__, ordinal, [&](Device&) { out(device) = ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return device_call(__func__, device, [&](Device&) {
    if (length <= 0) throw Failure(CUDA_ERROR_INVALID_VALUE, "there is no room for the name");
    std::snprintf(&out(name), length, "%s", persona::device_name());
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice ordinal) {
  return device_call(__func__, ordinal, [&](Device& device) {
    out(value) = static_cast<int>(attribute_value(device.architecture, attribute));
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return device_call(__func__, device, [&](Device&) { out(bytes) = persona::memory_bytes(); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice ordinal) {
  return device_call(__func__, ordinal, [&](Device& device) {
    out(context) = System::primary_context(ordinal);
    ++device.context_references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) {
  return device_call(__func__, ordinal, [](Device& device) {
    if (device.context_references == 0) {
      throw Failure(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    }
    if (--device.context_references == 0) device.destroy_context();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driver_call(__func__, Needs::kInitialization, [&](Device&) {
    const CUdevice ordinal = context != nullptr ? the_system().ordinal_of(context) : 0;
    if (context_stack().depth > 0) --context_stack().depth;
    if (context != nullptr) context_stack().push(ordinal);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return driver_call(__func__, Needs::kInitialization,
                     [&](Device&) { out(context) = current_context(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driver_call(__func__, Needs::kInitialization,
                     [&](Device&) { context_stack().push(the_system().ordinal_of(context)); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return driver_call(__func__, Needs::kInitialization, [&](Device&) {
    if (current_context() == nullptr) {
      throw Failure(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    }
    if (context != nullptr) *context = current_context();
    --context_stack().depth;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call(__func__, [&](Device&) { out(device) = context_stack().top(); });
}

CUresult cuCtxSynchronize() {
  return driver_call(__func__, [](Device& device) { device.streams.synchronize_context(); });
}
