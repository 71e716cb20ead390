#include "passes/weights/fold_norms.h"

#include <algorithm>
#include <cmath>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// A larger factor could make a weight overflow, in 16 bits, where the result would not.
constexpr float kLargestFactor = 256;

// Whether the value is one constant number for each channel, repeated for each pixel.
bool is_by_channel(Value view) {
  return view.is(Op::kView) && view.node->operands[0].is(Op::kConstant) &&
         view.node->operands[0].type().element_count() == view.size(-1) &&
         view.node->get<attr::IndexMap>().expression == coordinates(view.shape()).back();
}

bool is_moderate(Value constant) {
  const Tensor numbers = constant.node->get<attr::Constant>().tensor.loaded();
  return std::ranges::all_of(std::span(numbers.data<float>(), numbers.element_count()),
                             [](float factor) { return std::abs(factor) <= kLargestFactor; });
}

// (conv + bias) * factors, where the bias may be absent.
struct ScaledConv {
  const Node* conv = nullptr;
  Value bias;
  Value factors;  // the constant
};

std::optional<ScaledConv> match(const Rewriter& rewriter, const Node& mul) {
  if (mul.op != Op::kMul || mul.type().dtype != DType::kF32) return std::nullopt;
  const int scale = is_by_channel(mul.operands[0]) ? 0 : 1;
  if (!is_by_channel(mul.operands[scale])) return std::nullopt;
  ScaledConv found{mul.operands[1 - scale].node, {}, mul.operands[scale].node->operands[0]};
  const auto is_own = [&](const Node& node) {
    return node.device == mul.device && rewriter.uses(node) == 1;
  };
  if (found.conv->op == Op::kAdd && is_own(*found.conv)) {
    const std::vector<Value>& terms = found.conv->operands;
    const int first = terms[0].is(Op::kConv) ? 0 : 1;
    found.conv = terms[first].node;
    found.bias = terms[1 - first];
    if (!found.bias.is(Op::kFill) && !is_by_channel(found.bias)) return std::nullopt;
  }
  if (found.conv->op != Op::kConv || !is_own(*found.conv)) return std::nullopt;
  const Value weight = found.conv->operands[1];
  const bool folds = weight.is(Op::kConstant) && weight.dtype() == DType::kF32 &&
                     rewriter.uses(*weight.node) == 1 && is_moderate(found.factors);
  return folds ? std::optional(found) : std::nullopt;
}

}  // namespace

FunctionRef fold_norms(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    const std::optional<ScaledConv> found = match(rewriter, node);
    if (!found) return std::nullopt;
    const auto& [conv, bias, factors] = *found;
    for (const Value operand : node.operands)
      merge_into(builder.site().origins, operand.node->origins);
    merge_into(builder.site().origins, conv->origins);
    const Value weight = rewriter[conv->operands[1]];
    const Value spread = builder.flat_view(rewriter[factors], weight.shape(),
                                           [](const std::vector<Size>& at) { return at.front(); });
    const Value scaled = rewriter.remake(
        *conv, {rewriter[conv->operands[0]], stored(builder, builder.mul(weight, spread))});
    if (!bias) return scaled;
    const Shape channels = {weight.size(0)};
    const Value offsets = bias.is(Op::kFill)
                              ? builder.fill(bias.node->get<attr::Fill>().value, channels)
                              : builder.reshape(rewriter[bias.node->operands[0]], channels);
    return builder.add(
        scaled,
        stored(builder, builder.mul(offsets, builder.reshape(rewriter[factors], channels))));
  });
}

}  // namespace graphc
