// The arguments of cuTensorMapEncodeTiled for a matrix of 16-bit elements, for a test to vary.
#pragma once

#include <array>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {

struct MatrixMap {
  CUresult encode(CUtensorMap* map) const {
    return cuTensorMapEncodeTiled(
        map, type, rank, reinterpret_cast<void*>(address), extents.data(), &pitch_bytes, box.data(),
        steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  CUtensorMap encoded() const {
    CUtensorMap map;
    ok(encode(&map));
    return map;
  }

  CUdeviceptr address = 0;
  std::array<cuuint64_t, 2> extents = {64, 64};
  cuuint64_t pitch_bytes = 128;
  std::array<cuuint32_t, 2> box = {64, 64};
  std::array<cuuint32_t, 2> steps = {1, 1};
  cuuint32_t rank = 2;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
};

}  // namespace graphc::sim_test
