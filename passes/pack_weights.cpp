#include "passes/pack_weights.h"

#include "ir/rewrite.h"
#include "passes/weight_recipe.h"

namespace graphc {

Value stored_with_axis_moved(Builder& builder, Value weight, int from, int to) {
  Value moved = builder.move_axis(weight, from, to);
  if (moved.is(Op::kView) && moved.node->operands[0].is(Op::kConstant) &&
      constant_sizes(moved.shape())) {
    const auto& source = moved.node->operands[0].node->get<attr::Constant>();
    moved = builder.constant(evaluate_later(*moved.node, {source.tensor}), source.name);
  }
  return moved;
}

FunctionRef pack_weights(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (node.op != Op::kMatMul || node.device != Device::kCuda) return std::nullopt;
    const Value weight = node.operands[1];
    const int lanes = 16 / byte_width(weight.dtype());
    if (!weight.is(Op::kConstant) || rewriter.uses(*weight.node) > 1 ||
        exact_quotient(weight.size(-1), lanes) || !exact_quotient(weight.size(-2), lanes)) {
      return std::nullopt;
    }
    const Value packed = stored_with_axis_moved(builder, rewriter[weight], -1, -2);
    return rewriter.remake(node, {rewriter[node.operands[0]], builder.move_axis(packed, -2, -1)});
  });
}

}  // namespace graphc
