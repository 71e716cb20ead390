// As much of CUDA 12's runtime library as Triton calls, on the simulator. Preloaded into the
// server, it makes that see the simulator's devices as GPUs, and allocate their memory.
#include <cuda.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <mutex>

namespace {

thread_local int current = 0;

CUcontext context_of(int device) {
  static std::mutex mutex;
  static std::array<CUcontext, 8> contexts{};
  const std::lock_guard lock(mutex);
  if (contexts.at(device) == nullptr && cuInit(0) == CUDA_SUCCESS) {
    cuDevicePrimaryCtxRetain(&contexts[device], device);
  }
  return contexts[device];
}

// The driver's codes are the runtime's too, for all that can go wrong here.
template <typename Call>
int on(int device, Call call) {
  if (const CUresult pushed = cuCtxPushCurrent(context_of(device))) return pushed;
  const CUresult result = call();
  cuCtxPopCurrent(nullptr);
  return result;
}

CUdeviceptr address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

// Negative for the host.
int device_of(const void* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
  int device = -1;
  void* value = &device;
  on(current, [&] { return cuPointerGetAttributes(1, &attribute, &value, address(pointer)); });
  return device;
}

// The start of CUDA 12's cudaDeviceProp, which later releases have laid out anew.
struct Properties {
  std::array<char, 256> name;
  std::array<char, 32> identifiers;
  size_t memory_bytes;
  std::array<char, 64> limits;
  int major;
  int minor;
};

}  // namespace

extern "C" {

int cudaGetDeviceCount(int* count) {
  return on(0, [&] { return cuDeviceGetCount(count); });
}

int cudaGetDevice(int* device) {
  *device = current;
  return 0;
}

int cudaSetDevice(int device) {
  current = device;
  return 0;
}

int cudaGetDeviceProperties_v2(Properties* properties, int device) {
  *properties = {};
  cuDeviceTotalMem(&properties->memory_bytes, device);
  cuDeviceGetName(properties->name.data(), properties->name.size(), device);
  cuDeviceGetAttribute(&properties->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return cuDeviceGetAttribute(&properties->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                              device);
}

int cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  *can = 0;
  return 0;
}

// The server asks after it has made each instance, so the tests can read what that took.
int cudaMemGetInfo(size_t* free, size_t* total) {
  const int result = on(current, [&] { return cuMemGetInfo(free, total); });
  std::fprintf(stderr, "device %d holds %zu bytes\n", current, *total - *free);
  return result;
}

int cudaMalloc(void** pointer, size_t bytes) {
  return on(current, [&] { return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(pointer), bytes); });
}

int cudaFree(void* pointer) {
  return pointer == nullptr ? 0
                            : on(device_of(pointer), [&] { return cuMemFree(address(pointer)); });
}

// Every copy is over when it returns, so a stream has nothing to order.
int cudaMemcpyAsync(void* to, const void* from, size_t bytes, int /*kind*/, void* /*stream*/) {
  const int target = device_of(to);
  const int source = device_of(from);
  if (target < 0 && source < 0) {
    std::memcpy(to, from, bytes);
    return 0;
  }
  if (target < 0) return on(source, [&] { return cuMemcpyDtoH(to, address(from), bytes); });
  return on(target, [&] {
    const CUresult started = source < 0
                                 ? cuMemcpyHtoD(address(to), from, bytes)
                                 : cuMemcpyPeerAsync(address(to), context_of(target), address(from),
                                                     context_of(source), bytes, nullptr);
    return started != CUDA_SUCCESS ? started : cuStreamSynchronize(nullptr);
  });
}

int cudaStreamCreate(void** stream) {
  *stream = nullptr;
  return 0;
}

int cudaStreamGetFlags(void* /*stream*/, unsigned* flags) {
  *flags = 0;
  return 0;
}

int cudaStreamSynchronize(void* /*stream*/) {
  return 0;
}

int cudaStreamDestroy(void* /*stream*/) {
  return 0;
}

}  // extern "C"
