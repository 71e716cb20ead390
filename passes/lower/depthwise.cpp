#include "passes/lower/depthwise.h"

#include <algorithm>
#include <bit>

#include "ir/rewrite.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

constexpr int64_t kFewestChannels = 16;  // the widest vector
constexpr int64_t kLargestGroup = 32;    // a wider one fills a matmul's tiles
// These bound the template's unrolled code, and its table of inputs.
constexpr int64_t kMostInputsInRow = 256;
constexpr int64_t kMostInputs = 1280;
constexpr int64_t kLongestStep = 1 << 16;
constexpr int64_t kStrip = 7;
constexpr int64_t kNarrowestResult = 4;  // or most of a strip is idle

bool has_fitting_window(const attr::Conv& conv, Value taps) {
  const auto is_short = [](int64_t step) { return step <= kLongestStep; };
  if (!std::ranges::all_of(conv.strides, is_short) ||
      !std::ranges::all_of(conv.dilations, is_short)) {
    return false;
  }
  const int64_t height = taps.rank() == 4 ? taps.size(1).value() : 1;
  const int64_t width = taps.size(-2).value();
  const int64_t of_tap = (kStrip - 1) * conv.strides.back() + 1;
  const int64_t in_row = of_tap + (width - 1) * std::min(conv.dilations.back(), of_tap);
  return height * width * taps.size(-1).value() > 1 && in_row <= kMostInputsInRow &&
         height * in_row <= kMostInputs;
}

bool suits_strips(const Node& node) {
  if (node.op != Op::kConv || node.device != Device::kHost || node.operands.size() != 2 ||
      node.type().rank() > 4) {
    return false;
  }
  const auto& conv = node.get<attr::Conv>();
  const Value taps = node.operands[1];
  if ((taps.dtype() != DType::kF32 && !is_half(taps.dtype())) || !is_made_of_constants(taps)) {
    return false;
  }
  const int64_t channels = taps.size(0).value();
  const int64_t group = taps.size(-1).value();
  // A vector of any width then holds whole groups, or lies in one.
  const bool groups_fit = group == 1 || (std::has_single_bit(static_cast<uint64_t>(group)) &&
                                         group <= kLargestGroup && channels % kFewestChannels == 0);
  return conv.groups > 1 && channels >= kFewestChannels && channels == conv.groups * group &&
         groups_fit && has_fitting_window(conv, taps) &&
         typical_value(node.value().size(-2)) >= kNarrowestResult;
}

}  // namespace

FunctionRef prepare_depthwise(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (!suits_strips(node)) return std::nullopt;
    const Value taps = stored(builder, rewriter[node.operands[1]]);
    const Value by_tap = builder.move_axis(taps, 0, -1);
    const std::vector<Value> operands = {rewriter[node.operands[0]], taps,
                                         stored(builder, builder.cast(by_tap, DType::kF32))};
    return builder.append(Op::kConv, operands, node.types, node.attributes).value();
  });
}

}  // namespace graphc
