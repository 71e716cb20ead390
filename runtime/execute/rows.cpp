#include "runtime/execute/rows.h"

namespace graphc {
namespace {

// What every GPU allows.
constexpr int64_t kLongestPitch = INT32_MAX;

Rows one_row(const Rows& rows, int64_t index) {
  return {rows.row(index), rows.device, 1, rows.bytes, rows.bytes};
}

}  // namespace

void enqueue_copy(const Driver& driver, const Rows& from, const Rows& to, CUstream stream) {
  if (from.count > 1 && (from.pitch > kLongestPitch || to.pitch > kLongestPitch)) {
    for (int64_t index = 0; index < from.count; ++index) {
      enqueue_copy(driver, one_row(from, index), one_row(to, index), stream);
    }
    return;
  }
  if (from.is_dense() && to.is_dense()) {
    const size_t bytes = from.count * from.bytes;
    if (from.device == Device::kHost) {
      GRAPHC_CUDA(driver, cuMemcpyHtoDAsync, to.address, to_pointer(from.address), bytes, stream);
    } else if (to.device == Device::kHost) {
      GRAPHC_CUDA(driver, cuMemcpyDtoHAsync, to_pointer(to.address), from.address, bytes, stream);
    } else {
      GRAPHC_CUDA(driver, cuMemcpyDtoDAsync, to.address, from.address, bytes, stream);
    }
    return;
  }
  const auto type_of = [](const Rows& rows) {
    return rows.device == Device::kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  };
  const CUDA_MEMCPY2D copy = {.srcMemoryType = type_of(from),
                              .srcHost = to_pointer(from.address),
                              .srcDevice = from.address,
                              .srcPitch = static_cast<size_t>(from.pitch),
                              .dstMemoryType = type_of(to),
                              .dstHost = to_pointer(to.address),
                              .dstDevice = to.address,
                              .dstPitch = static_cast<size_t>(to.pitch),
                              .WidthInBytes = static_cast<size_t>(from.bytes),
                              .Height = static_cast<size_t>(from.count)};
  GRAPHC_CUDA(driver, cuMemcpy2DAsync, &copy, stream);
}

void enqueue_clearing(const Driver& driver, const Rows& rows, CUstream stream) {
  if (rows.is_dense()) {
    GRAPHC_CUDA(driver, cuMemsetD8Async, rows.address, 0, rows.count * rows.bytes, stream);
  } else if (rows.pitch <= kLongestPitch) {
    GRAPHC_CUDA(driver, cuMemsetD2D8Async, rows.address, rows.pitch, 0, rows.bytes, rows.count,
                stream);
  } else {
    for (int64_t index = 0; index < rows.count; ++index) {
      enqueue_clearing(driver, one_row(rows, index), stream);
    }
  }
}

}  // namespace graphc
