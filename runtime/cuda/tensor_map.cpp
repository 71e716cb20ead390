#include "runtime/cuda/tensor_map.h"

#include <array>

#include "runtime/model/memory.h"

namespace graphc {

std::vector<Size> sizes_of(const manifest::TensorMap& map) {
  return {map.offset, map.lines, map.length, map.pitch};
}

CUtensorMap encode_tensor_map(const Driver& driver, const manifest::TensorMap& map,
                              CUdeviceptr buffer, std::span<const int64_t> sizes) {
  constexpr int kElementBytes = 2;
  const auto size = [&](size_t position) { return static_cast<cuuint64_t>(sizes[position]); };
  // The driver lists the innermost axis first.
  const std::array extents = {size(2), size(1)};
  const cuuint64_t pitch_bytes = size(3) * kElementBytes;
  const std::array<cuuint32_t, 2> box = {manifest::TensorMap::kBoxLength,
                                         static_cast<cuuint32_t>(map.box_lines)};
  const std::array<cuuint32_t, 2> steps = {1, 1};
  CUtensorMap encoded{};
  // The driver takes no matrix without lines, and no kernel asks for a box of one.
  if (size(1) == 0) return encoded;
  GRAPHC_CUDA(driver, cuTensorMapEncodeTiled, &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2,
              to_pointer(buffer + size(0) * kElementBytes), extents.data(), &pitch_bytes,
              box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return encoded;
}

}  // namespace graphc
