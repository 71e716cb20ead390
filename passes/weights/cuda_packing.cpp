#include "passes/weights/cuda_packing.h"

#include "passes/weights/packing.h"

namespace graphc {

Layout column_layout() {
  return {column_digit(1), depth_digit(1)};
}

// A lane is n2 and k2. Its fragment's four registers are k8 and n1, and a register's halves are k1.
// Where several codes share a byte, a register's two lie 16 bits apart.
std::optional<Layout> fragment_layout(Format levels) {
  const auto k = depth_digit;
  const auto n = column_digit;
  switch (levels) {
    case Format::kU2: return {{n(16), k(64), n(2), k(2), k(32), k(1), k(16), k(8), n(1)}};
    case Format::kU4:
    case Format::kE2M1: return {{n(16), k(64), n(2), k(2), k(16), k(1), k(8), n(1)}};
    case Format::kI8:
    case Format::kE4M3FN:
    case Format::kE5M2: return {{n(16), k(64), k(32), n(2), k(2), k(16), k(8), n(1), k(1)}};
    default: return std::nullopt;
  }
}

Layout fragment_parameter_layout() {
  return {column_digit(16), depth_digit(1), column_digit(1)};
}

std::optional<Packing> cuda_packing(const WeightFacts& weight) {
  if (is_integer(weight.activations) || weight.activation_format) return Packing{column_layout()};
  const std::optional<Layout> levels = fragment_layout(weight.format);
  const bool blocks_fit = weight.block % kFragmentDepth == 0 || weight.block >= weight.depth;
  if (!levels || !blocks_fit || (weight.zeros && is_float(*weight.zeros))) return std::nullopt;
  return Packing{*levels, fragment_parameter_layout()};
}

}  // namespace graphc
