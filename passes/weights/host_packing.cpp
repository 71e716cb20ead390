// The layouts that codegen/host/templates/encoding.h reads.
#include "passes/weights/packing.h"
#include "passes/weights/step_planner.h"

namespace graphc {
namespace {

constexpr int64_t kPanelColumns = 16;
constexpr int64_t kShortestBlock = 16;
constexpr int64_t kRoundedBlock = 32;
constexpr int64_t kMostRoundedDepth = 1 << 16;

// Panels that are padded to a multiple of `padding`, whose steps hold `step` rows.
Layout panels(int64_t padding, int64_t step = 1) {
  Layout layout = {column_digit(kPanelColumns)};
  if (padding > step) layout.push_back(depth_digit(padding));
  layout.insert(layout.end(), {depth_digit(step), column_digit(1)});
  if (step > 1) layout.push_back(depth_digit(1));
  if (step > 4) layout.push_back(depth_digit(4));
  return layout;
}

bool has_blocks_of(const WeightFacts& weight, int64_t length) {
  return weight.block % length == 0 || weight.block >= weight.depth;
}

// Whether it is multiplied by blocks of bytes: rounded activations, or the digits of a lone row.
bool meets_bytes(const WeightFacts& weight) {
  return (weight.allows_int8 || bits_of(weight.format) < 8) &&
         has_blocks_of(weight, kRoundedBlock) && !(weight.zeros && is_float(*weight.zeros)) &&
         weight.depth <= kMostRoundedDepth;
}

}  // namespace

std::optional<Packing> host_packing(const WeightFacts& weight) {
  if (!has_blocks_of(weight, kShortestBlock)) return std::nullopt;
  switch (weight.format) {
    case Format::kU2:
    case Format::kU4:
    case Format::kI8: {
      const int64_t step = 32 / bits_of(weight.format);
      Packing packing{panels(meets_bytes(weight) ? kRoundedBlock : step, step), panels(1)};
      if (!is_float(weight.activations)) {
        packing.appendix = {step_plan_bytes(weight.depth, weight.columns), write_step_plans};
      }
      return packing;
    }
    case Format::kE4M3FN:
    case Format::kE5M2: return Packing{panels(2), panels(1)};
    case Format::kF32:
    case Format::kF16:
    case Format::kBF16: return weight.block == 0 ? std::optional(Packing{panels(1)}) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace graphc
