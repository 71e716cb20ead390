#include "passes/weights/pair_columns.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/fusion/split_epilogue.h"
#include "passes/weights/join_weights.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// Small parts, such as equal zero points, may be stored twice.
bool has_one_reader(const Rewriter& rewriter, Value weight) {
  for (; rewriter.uses(*weight.node) == 1; weight = weight.node->operands[0]) {
    if (weight.node->operands.empty()) return true;
  }
  return false;
}

Value with_columns_interleaved(Builder& builder, Value weight, int64_t distance) {
  const Node& node = *weight.node;
  if (node.op == Op::kCast || node.op == Op::kDequantize) {
    std::vector<Value> parts = node.operands;
    for (Value& part : parts) part = with_columns_interleaved(builder, part, distance);
    return builder.append(node.op, std::move(parts), node.types, node.attributes).value();
  }
  const Shape halves = {weight.size(0), floor_div(weight.size(1), 2 * distance), 2, distance};
  const Value split = builder.reshape(copy_weight(builder, weight), halves);
  return builder.reshape(builder.move_axis(split, 2, 3), weight.shape());
}

}  // namespace

FunctionRef pair_columns(const Function& function) {
  const EpilogueSplitter splitter(function);
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (node.op != Op::kMatMul) return std::nullopt;
    const Value weight = node.operands[1];
    const std::optional<int64_t> distance = splitter.distance_to_close(node);
    if (!distance || !is_joinable(weight) || !has_one_reader(rewriter, weight)) return std::nullopt;
    const Value product = rewriter.remake(
        node, {rewriter[node.operands[0]], with_columns_interleaved(builder, weight, *distance)});
    const Value restored = builder.view(product, product.shape(), [&](const std::vector<Size>& at) {
      return std::vector{at[0], interleaved(at[1], *distance)};
    });
    // No view can see through this, so what other kernels read is stored in the model's order.
    return builder.append(Op::kCast, {restored}, node.types).value();
  });
}

}  // namespace graphc
