#include "passes/fold_norms.h"

#include <algorithm>
#include <cmath>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/weight_recipe.h"

namespace graphc {
namespace {

// A larger factor could make a weight overflow, in 16 bits, where the result would not.
constexpr float kLargestFactor = 256;

// The constant that the view repeats for each pixel, or none.
Value channel_factors(Value view) {
  if (!view.is(Op::kView) || !view.node->operands[0].is(Op::kConstant)) return {};
  const Value factors = view.node->operands[0];
  if (factors.type().element_count() != view.size(-1) ||
      view.node->get<attr::IndexMap>().expression != coordinates(view.shape()).back()) {
    return {};
  }
  const Tensor numbers = factors.node->get<attr::Constant>().tensor.loaded();
  const auto is_moderate = [](float factor) { return std::abs(factor) <= kLargestFactor; };
  const std::span all(numbers.data<float>(), numbers.element_count());
  return std::ranges::all_of(all, is_moderate) ? factors : Value{};
}

}  // namespace

FunctionRef fold_norms(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (node.op != Op::kMul || node.type().dtype != DType::kF32) return std::nullopt;
    const int first = node.operands[0].is(Op::kConv) ? 0 : 1;
    const Node& conv = *node.operands[first].node;
    if (conv.op != Op::kConv || conv.device != node.device || rewriter.uses(conv) > 1) {
      return std::nullopt;
    }
    const Value weight = conv.operands[1];
    if (!weight.is(Op::kConstant) || weight.dtype() != DType::kF32 ||
        rewriter.uses(*weight.node) > 1) {
      return std::nullopt;
    }
    const Value factors = channel_factors(node.operands[1 - first]);
    if (!factors) return std::nullopt;
    const Value spread = builder.flat_view(rewriter[factors], weight.shape(),
                                           [](const std::vector<Size>& at) { return at.front(); });
    const Value scaled = stored(builder, builder.mul(rewriter[weight], spread));
    merge_into(builder.site().origins, conv.origins);
    return rewriter.remake(conv, {rewriter[conv.operands[0]], scaled});
  });
}

}  // namespace graphc
