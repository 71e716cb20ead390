// Entry points that allocate, copy and fill memory. Each is as asynchronous as a device may be.
#include <algorithm>
#include <cstring>

#include "runtime/sim/driver/persona.h"
#include "runtime/sim/driver/tasks.h"

using namespace graphc::sim;

namespace {

// How much of a copy from pageable memory can still be on its way when the call returns.
constexpr size_t kStagingBytes = 1 << 20;

void write(const Region& to, const void* from) {
  to.mark_written();
  std::memcpy(to.data, from, to.bytes);
}

// Returns whether the host's side of a copy is pinned.
bool check_host_buffer(Device& device, const void* pointer, size_t bytes, CUstream stream) {
  if (is_pinned(device, pointer, bytes)) return true;
  if (device.streams.capture_status(stream) != CU_STREAM_CAPTURE_STATUS_NONE) {
    throw Failure(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "a captured copy needs pinned host memory");
  }
  return false;
}

void copy_to_device(Device& device, CUdeviceptr to, const void* from, size_t bytes,
                    CUstream stream) {
  if (bytes == 0) return;
  device.memory.region(to, bytes);
  if (check_host_buffer(device, from, bytes, stream)) {
    return device.streams.enqueue(stream, upload_task(device, to, from, bytes));
  }
  const size_t early = bytes - std::min(bytes, kStagingBytes);
  if (early > 0) {
    device.streams.synchronize(stream);
    write(device.memory.region(to, early), from);
  }
  const auto* const first = static_cast<const uint8_t*>(from);
  device.streams.enqueue(stream, {[=, &device, staged = std::vector(first + early, first + bytes)] {
                           write(device.memory.region(to + early, staged.size()), staged.data());
                         }});
}

void copy_to_host(Device& device, void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  const bool pinned = check_host_buffer(device, to, bytes, stream);
  device.streams.enqueue(stream, download_task(device, to, from, bytes, pinned));
}

void check_pitch(size_t pitch, size_t bytes) {
  if (pitch < bytes || pitch > INT32_MAX) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "rows of {} bytes cannot be {} apart", bytes, pitch);
  }
}

template <typename Element>
CUresult fill(const char* name, CUdeviceptr to, Element value, size_t count, CUstream stream) {
  return driver_call(name, [&](Device& device) {
    if (count > 0)
      device.streams.enqueue(stream, fill_task(device, to, value, sizeof value, count));
  });
}

CUresult allocate_pinned(const char* name, void** pointer, size_t bytes) {
  return driver_call(name, [&](Device& device) {
    void*& result = out(pointer);
    device.streams.forbid_during_capture();
    result = device.memory.allocate_pinned(bytes);
  });
}

unsigned int memory_type(const DeviceMemory& memory, CUdeviceptr address) {
  try {
    const bool is_mapped = memory.find_pinned(memory.region(address, 1).data, 1) != nullptr;
    return is_mapped ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  } catch (const Failure&) {
    return 0;  // an address that the driver does not know is no error here
  }
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return driver_call(__func__, [&](Device& device) {
    CUdeviceptr& result = out(address);
    device.streams.forbid_during_capture();
    result = device.memory.allocate(bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return driver_call(__func__, [&](Device& device) {
    device.streams.forbid_during_capture();
    device.streams.finish_all_work();
    if (address != 0) device.memory.free(address);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return driver_call(__func__, [&](Device& device) {
    out(total) = persona::memory_bytes();
    out(free) = *total - std::min<size_t>(*total, device.memory.live_bytes());
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return allocate_pinned(__func__, pointer, bytes);
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned int /*flags*/) {
  return allocate_pinned(__func__, pointer, bytes);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned int flags) {
  return driver_call(__func__, [&](Device& device) {
    const Allocation* allocation = device.memory.find_pinned(pointer, 1);
    if (allocation == nullptr || flags != 0) {
      throw Failure(CUDA_ERROR_INVALID_VALUE, "the memory must be pinned and the flags 0");
    }
    out(address) = allocation->address() + (static_cast<uint8_t*>(pointer) - allocation->data());
  });
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return driver_call(__func__, [&](Device&) {
    unsigned int type = 0;
    CUdevice owner = 0;
    for (; owner < the_system().device_count; ++owner) {
      type = memory_type(the_system().device(owner).memory, address);
      if (type != 0) break;
    }
    for (unsigned int index = 0; index < count; ++index) {
      if (attributes[index] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
        out(static_cast<unsigned int*>(values[index])) = type;
      } else if (attributes[index] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
        out(static_cast<int*>(values[index])) = type != 0 ? owner : CU_DEVICE_INVALID;
      } else {
        throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no pointer attribute {}",
                      int{attributes[index]});
      }
    }
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return driver_call(__func__, [&](Device& device) {
    device.streams.forbid_during_capture();
    device.streams.finish_all_work();
    if (pointer != nullptr) device.memory.free_pinned(pointer);
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return driver_call(__func__, [&](Device& device) {
    device.streams.synchronize(CU_STREAM_LEGACY);
    copy_to_device(device, to, from, bytes, CU_STREAM_LEGACY);
    if (device.memory.find_pinned(from, bytes) != nullptr) {
      device.streams.synchronize(CU_STREAM_LEGACY);
    }
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return driver_call(__func__, [&](Device& device) {
    copy_to_host(device, to, from, bytes, CU_STREAM_LEGACY);
    device.streams.synchronize(CU_STREAM_LEGACY);
  });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyDtoDAsync(to, from, bytes, CU_STREAM_LEGACY);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return driver_call(__func__,
                     [&](Device& device) { copy_to_device(device, to, from, bytes, stream); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(__func__,
                     [&](Device& device) { copy_to_host(device, to, from, bytes, stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&](Device& device) {
    if (bytes > 0) device.streams.enqueue(stream, copy_task(device, to, device, from, bytes));
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&](Device& device) {
    System& system = the_system();
    Device& target = system.device(system.ordinal_of(to_context));
    Device& source = system.device(system.ordinal_of(from_context));
    if (bytes > 0) device.streams.enqueue(stream, copy_task(target, to, source, from, bytes));
  });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* given, CUstream stream) {
  return driver_call(__func__, [&](Device& device) {
    const CUDA_MEMCPY2D& copy = out(given);
    const size_t bytes = copy.WidthInBytes;
    check_pitch(copy.srcPitch, bytes);
    check_pitch(copy.dstPitch, bytes);
    const bool from_host = copy.srcMemoryType == CU_MEMORYTYPE_HOST;
    const bool to_host = copy.dstMemoryType == CU_MEMORYTYPE_HOST;
    if ((!from_host && copy.srcMemoryType != CU_MEMORYTYPE_DEVICE) ||
        (to_host ? from_host : copy.dstMemoryType != CU_MEMORYTYPE_DEVICE)) {
      throw Failure(CUDA_ERROR_NOT_SUPPORTED, "a copy is to, from or within device memory");
    }
    for (size_t row = 0; row < copy.Height && bytes > 0; ++row) {
      const size_t from = (copy.srcY + row) * copy.srcPitch + copy.srcXInBytes;
      const size_t to = (copy.dstY + row) * copy.dstPitch + copy.dstXInBytes;
      if (from_host) {
        copy_to_device(device, copy.dstDevice + to, static_cast<const char*>(copy.srcHost) + from,
                       bytes, stream);
      } else if (to_host) {
        copy_to_host(device, static_cast<char*>(copy.dstHost) + to, copy.srcDevice + from, bytes,
                     stream);
      } else {
        device.streams.enqueue(
            stream, copy_task(device, copy.dstDevice + to, device, copy.srcDevice + from, bytes));
      }
    }
  });
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t bytes,
                           size_t rows, CUstream stream) {
  return driver_call(__func__, [&](Device& device) {
    check_pitch(pitch, bytes);
    for (size_t row = 0; row < rows && bytes > 0; ++row) {
      device.streams.enqueue(stream, fill_task(device, to + row * pitch, value, 1, bytes));
    }
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(__func__, to, value, count, CU_STREAM_LEGACY);
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(__func__, to, value, count, CU_STREAM_LEGACY);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned int value, size_t count) {
  return fill(__func__, to, value, count, CU_STREAM_LEGACY);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

int graphcSimMarkUninitialized(uint64_t address, uint64_t bytes, void* stream) {
  return driver_call(__func__, [&](Device& device) {
    if (bytes == 0) return;
    const Task mark{[] {}, {"the start of a buffer's life", {}, Touches::Kind::kMark}};
    device.streams.enqueue(static_cast<CUstream>(stream),
                           after_marks(device, {{address, bytes, true}}, mark));
  });
}
