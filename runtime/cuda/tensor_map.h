// Describes matrices to a GPU's copy engine.
#pragma once

#include <span>

#include "core/artifact/manifest.h"
#include "runtime/cuda/driver.h"

namespace graphc {

inline constexpr size_t kSizesOfTensorMap = 4;

// Its offset, lines, length and pitch.
std::vector<Size> sizes_of(const manifest::TensorMap& map);

// `sizes` are the values of sizes_of(map).
CUtensorMap encode_tensor_map(const Driver& driver, const manifest::TensorMap& map,
                              CUdeviceptr buffer, std::span<const int64_t> sizes);

}  // namespace graphc
