// The evaluator computes in four "lane" types and converts at both ends, so that an operator is
// written four times over at most, and not once for each element type.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "core/tensor/tensor.h"
#include "ir/op.h"

namespace graphc::eval {

// Elements converted at a time: few enough to stay in the first-level cache.
inline constexpr int64_t kChunk = 1024;

// Calls `visit` with a zero of the type that `dtype` computes in.
template <typename Visitor>
void with_lane(DType dtype, const Visitor& visit) {
  if (dtype == DType::kF64) return visit(double{});
  if (is_float(dtype)) return visit(float{});
  if (dtype == DType::kU64) return visit(uint64_t{});
  return visit(int64_t{});
}

// The lane must be able to hold the tensor's elements.
template <typename Lane>
void load(const Tensor& tensor, int64_t start, int64_t count, Lane* lanes);
// Converts as Scalar::cast does.
template <typename Lane>
void store(const Lane* lanes, Tensor& tensor, int64_t start, int64_t count);

template <typename Lane>
std::vector<Lane> load_all(const Tensor& tensor) {
  std::vector<Lane> lanes(tensor.element_count());
  load(tensor, 0, tensor.element_count(), lanes.data());
  return lanes;
}

// Signed overflow is undefined in C++, so integers add and multiply unsigned.
template <typename Lane>
using Wrapping = std::conditional_t<std::is_integral_v<Lane>, uint64_t, Lane>;

template <typename Lane>
bool is_nan(Lane value) {
  if constexpr (std::is_integral_v<Lane>) {
    return false;
  } else {
    return __builtin_isnan(value);
  }
}

// `combiner` is kAdd, kMul, kMin or kMax.
template <typename Lane>
Lane combine(Op combiner, Lane a, Lane b) {
  switch (combiner) {
    case Op::kAdd: return static_cast<Wrapping<Lane>>(a) + static_cast<Wrapping<Lane>>(b);
    case Op::kMul: return static_cast<Wrapping<Lane>>(a) * static_cast<Wrapping<Lane>>(b);
    case Op::kMin: return a < b || is_nan(a) ? a : b;
    default: return a > b || is_nan(a) ? a : b;
  }
}

}  // namespace graphc::eval
