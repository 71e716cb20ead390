#include "runtime/cuda/gpu.h"

#include <array>

#include "core/support/error.h"
#include "core/target/target.h"

namespace graphc {

std::shared_ptr<const Gpu> Gpu::open(DeviceChoice choice, int ordinal) {
  std::string reason;
  if (choice != DeviceChoice::kSimulator) {
    try {
      return std::make_shared<Gpu>(Driver::load_cuda(), ordinal);
    } catch (EnvironmentError& error) {
      reason = error.what();
      error.add_context("no GPU is usable (`graphc doctor` says more; the simulator needs none)");
      if (choice == DeviceChoice::kCuda) throw;
    }
  }
  auto simulator = std::make_shared<Gpu>(Driver::load_simulator(),
                                         choice == DeviceChoice::kSimulator ? ordinal : 0);
  simulator->fallback_reason_ = reason;
  return simulator;
}

Gpu::Gpu(Driver driver, int ordinal) : driver_(std::move(driver)), ordinal_(ordinal) {
  GRAPHC_CUDA(driver_, cuInit, 0);
  GRAPHC_CUDA(driver_, cuDeviceGetCount, &device_count_);
  if (ordinal < 0 || ordinal >= device_count_) {
    throw EnvironmentError("there is no GPU {}; the driver sees {}", ordinal, device_count_);
  }
  GRAPHC_CUDA(driver_, cuDeviceGet, &device_, ordinal);

  std::array<char, 256> name{};
  GRAPHC_CUDA(driver_, cuDeviceGetName, name.data(), name.size() - 1, device_);
  name_ = name.data();
  capability_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  size_t memory = 0;
  GRAPHC_CUDA(driver_, cuDeviceTotalMem, &memory, device_);
  memory_bytes_ = static_cast<int64_t>(memory);

  if (!ptx_target().runs_on(capability_)) {
    throw EnvironmentError("{} is {}, and graphc's kernels need {} or newer", name_,
                           architecture_name(capability_),
                           architecture_name(ptx_target().capability));
  }

  // Last, since the destructor does not run if the constructor throws.
  GRAPHC_CUDA(driver_, cuDevicePrimaryCtxRetain, &context_, device_);
}

Gpu::~Gpu() {
  driver_.cuDevicePrimaryCtxRelease(device_);
}

CUresult Gpu::Visit::enter() noexcept {
  CUresult result = gpu_.driver_.cuCtxPushCurrent(gpu_.context_);
  is_current_ = result == CUDA_SUCCESS;
  if (is_current_) result = gpu_.driver_.cuThreadExchangeStreamCaptureMode(&other_mode_);
  is_exempt_ = result == CUDA_SUCCESS;
  return result;
}

CUresult Gpu::Visit::leave() noexcept {
  CUresult restored = CUDA_SUCCESS;
  if (is_exempt_) restored = gpu_.driver_.cuThreadExchangeStreamCaptureMode(&other_mode_);
  is_exempt_ = restored != CUDA_SUCCESS;
  CUcontext context = nullptr;
  const CUresult popped = is_current_ ? gpu_.driver_.cuCtxPopCurrent(&context) : CUDA_SUCCESS;
  is_current_ = popped != CUDA_SUCCESS;
  return is_exempt_ ? restored : popped;
}

Gpu::Owned<CUstream> Gpu::make_stream() const {
  CUstream stream = nullptr;
  GRAPHC_CUDA(driver_, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  // A failure can leave work behind that uses memory which is about to be freed.
  return own(stream, [this](CUstream owned) {
    driver_.cuStreamSynchronize(owned);
    driver_.cuStreamDestroy(owned);
  });
}

Gpu::Owned<CUevent> Gpu::make_event(CUevent_flags flags) const {
  CUevent event = nullptr;
  GRAPHC_CUDA(driver_, cuEventCreate, &event, flags);
  return own(event, driver_.cuEventDestroy);
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  GRAPHC_CUDA(driver_, cuDeviceGetAttribute, &value, which, device_);
  return value;
}

bool Gpu::holds(CUdeviceptr address, int64_t bytes) const {
  const auto is_here = [&](CUdeviceptr byte) {
    // For an address that the driver does not know, it succeeds and gives the type 0.
    std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned int type = 0;
    int ordinal = -1;
    std::array<void*, 2> values = {&type, &ordinal};
    GRAPHC_CUDA(driver_, cuPointerGetAttributes, 2, attributes.data(), values.data(), byte);
    return type == CU_MEMORYTYPE_DEVICE && ordinal == ordinal_;
  };
  return bytes == 0 || (is_here(address) && is_here(address + bytes - 1));
}

}  // namespace graphc
