#include "passes/lower/depthwise.h"

#include "ir/rewrite.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

constexpr int64_t kFewestChannels = 16;  // the widest vector
constexpr int64_t kLargestSide = 7;      // a row of taps stays in registers
// Beyond these, the results of a strip share few inputs, or most of a strip is idle.
constexpr int64_t kLargestStep = 2;
constexpr int64_t kNarrowestResult = 4;

bool is_eligible(const Node& node) {
  if (node.op != Op::kConv || node.device != Device::kHost || node.operands.size() != 2 ||
      node.type().rank() != 4) {
    return false;
  }
  const auto& conv = node.get<attr::Conv>();
  const Value taps = node.operands[1];
  return (taps.dtype() == DType::kF32 || is_half(taps.dtype())) && is_made_of_constants(taps) &&
         conv.groups >= kFewestChannels && taps.size(0) == conv.groups && taps.size(3) == 1 &&
         taps.size(1).value() <= kLargestSide && taps.size(2).value() <= kLargestSide &&
         taps.size(1).value() * taps.size(2).value() > 1 && conv.strides[1] <= kLargestStep &&
         conv.dilations[1] <= kLargestStep && conv.strides[0] <= kLargestSide &&
         conv.dilations[0] <= kLargestSide &&
         typical_value(node.value().size(2)) >= kNarrowestResult;
}

}  // namespace

FunctionRef prepare_depthwise(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (!is_eligible(node)) return std::nullopt;
    const Value taps = stored(builder, rewriter[node.operands[1]]);
    const Value by_tap = builder.move_axis(builder.squeeze(taps, 3), 0, 2);
    const std::vector<Value> operands = {rewriter[node.operands[0]], taps,
                                         stored(builder, builder.cast(by_tap, DType::kF32))};
    return builder.append(Op::kConv, operands, node.types, node.attributes).value();
  });
}

}  // namespace graphc
