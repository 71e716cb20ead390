// How each device's matmul kernels want a weight stored. An artifact has one copy of its weights
// for all its targets, so the answer depends on the device alone.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "ir/encoding.h"

namespace graphc {

// The 8-bit floats that a GPU multiplies as they are.
inline bool is_tensor_core_float(Format format) {
  return format == Format::kE4M3FN || format == Format::kE5M2;
}

struct WeightFacts {
  Format format = Format::kF32;  // integers are u2, u4 or i8
  DType activations = DType::kF32;
  std::optional<Format> activation_format;  // if they are 8-bit floats too
  Size rows;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block = 0;  // 0 if it has no scales
  // The narrowest types that hold them exactly. There are no zeros if one number serves for all.
  std::optional<DType> scales;
  std::optional<DType> zeros;
  bool allows_int8 = false;
};

// What a kernel wants to know about each matrix in advance. It is stored after all the levels.
struct Appendix {
  int64_t bytes_per_matrix = 0;
  void (*write)(std::span<const std::byte> packed_matrix, int64_t depth, int64_t columns,
                std::span<std::byte> appendix) = nullptr;
};

struct Packing {
  Layout levels;
  Layout parameters;  // of scales and zero points, whose depth counts blocks
  // Wider types to store those in.
  std::optional<DType> scales;
  std::optional<DType> zeros;
  std::optional<Appendix> appendix;
};

// Nothing, if the kernels read such a weight as they read any operand.
std::optional<Packing> host_packing(const WeightFacts& weight);
std::optional<Packing> cuda_packing(const WeightFacts& weight);

}  // namespace graphc
