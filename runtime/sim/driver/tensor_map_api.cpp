// The entry point that describes a tensor to the copy engine. What the driver forbids is an invalid
// value; what it allows and the simulator lacks is not supported.
#include <cstring>

#include "runtime/sim/driver/device.h"
#include "runtime/sim/machine/tensor_map.h"

using namespace graphc::sim;

namespace {

void check_range(std::string_view name, uint64_t value, uint64_t least, uint64_t most) {
  if (value < least || value > most) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "{} is {}, outside {} to {}", name, value, least, most);
  }
}

void check_multiple(std::string_view name, uint64_t value, uint64_t unit) {
  if (value % unit != 0) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "{} is {:#x}, which is no multiple of {}", name, value,
                  unit);
  }
}

void require_support(bool supported, std::string_view what) {
  if (!supported) throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator takes only {}", what);
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return driver_call(__func__, [&](Device& device) {
    if (!device.architecture.has(graphc::Feature::kTensorCopies)) {
      throw Failure(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need {}, and the simulator is {}",
                    first_gpu_with(graphc::Feature::kTensorCopies).name, device.architecture.name);
    }
    check_multiple("tensorMap", reinterpret_cast<uintptr_t>(&out(encoded)), TensorMap::kAlignment);
    check_range("tensorRank", rank, 1, 5);
    check_range("l2Promotion", promotion, 0, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
    require_support(rank == 2, "a tensorRank of 2");
    require_support(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ||
                        type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 ||
                        type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
                    "a tensorDataType of 16 bits");
    require_support(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "CU_TENSOR_MAP_INTERLEAVE_NONE");
    require_support(swizzle == CU_TENSOR_MAP_SWIZZLE_128B, "CU_TENSOR_MAP_SWIZZLE_128B");
    require_support(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE");

    for (uint32_t axis = 0; axis < rank; ++axis) {
      check_range(fmt::format("globalDim[{}]", axis), (&out(extents))[axis], 1, uint64_t{1} << 32);
      check_range(fmt::format("boxDim[{}]", axis), (&out(box))[axis], 1, 256);
      check_range(fmt::format("elementStrides[{}]", axis), (&out(steps))[axis], 1, 8);
    }
    const TensorMap map{.address = reinterpret_cast<uintptr_t>(&out(static_cast<char*>(address))),
                        .length = extents[0],
                        .lines = extents[1],
                        .pitch_bytes = out(strides),
                        .box_lines = box[1]};
    check_multiple("globalAddress", map.address, 16);
    check_multiple("globalStrides[0]", map.pitch_bytes, 16);
    check_range("globalStrides[0]", map.pitch_bytes, map.length * TensorMap::kElementBytes,
                (uint64_t{1} << 40) - 1);
    const uint32_t line_bytes = box[0] * TensorMap::kElementBytes;
    check_multiple("boxDim[0] in bytes", line_bytes, 16);
    check_range("boxDim[0] in bytes", line_bytes, 16, kSwizzledLineBytes);
    require_support(line_bytes == kSwizzledLineBytes, "a boxDim[0] of 128 bytes");
    // The engine ignores the step along a line.
    require_support(steps[1] == 1, "an elementStrides[1] of 1");

    *encoded = {};
    std::memcpy(encoded->opaque, &map, sizeof map);
  });
}
