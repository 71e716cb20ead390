#include "passes/weights/join_weights.h"

#include <algorithm>

#include "passes/analysis/views.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// Each of its operands has the weight's columns.
bool converts(Value weight) {
  return weight.is(Op::kCast) || weight.is(Op::kDequantize);
}

std::optional<Format> packed_format(Value part) {
  const Value source = under_view(part);
  if (!source.is(Op::kUnpack)) return std::nullopt;
  return source.node->get<attr::Unpack>().format;
}

}  // namespace

bool is_joinable(Value weight) {
  if (weight.is(Op::kCast)) return is_joinable(weight.node->operands[0]);
  if (weight.is(Op::kDequantize) || packed_format(weight)) return is_made_of_constants(weight);
  // A transposed weight that is stored in a narrower type.
  const bool is_widened = weight.is(Op::kView) && under_view(weight).is(Op::kCast);
  return is_weight(weight) || (is_widened && has_fixed_map(*weight.node) &&
                               is_weight(under_view(weight).node->operands[0]));
}

bool can_join(Value first, Value second) {
  if (first.dtype() != second.dtype() || first.size(0) != second.size(0)) return false;
  if (!converts(first) && !converts(second)) {
    return packed_format(first) == packed_format(second) &&
           under_view(first).is(Op::kCast) == under_view(second).is(Op::kCast);
  }
  return first.node->op == second.node->op && first.node->attributes == second.node->attributes &&
         std::ranges::equal(first.node->operands, second.node->operands, can_join);
}

Value join_weights(Builder& builder, std::span<const Value> weights, Joining joining) {
  const Node& first = *weights[0].node;
  Size total = 0;
  for (const Value weight : weights) total += weight.size(1);
  if (converts(weights[0])) {
    std::vector<Value> operands;
    for (size_t which = 0; which < first.operands.size(); ++which) {
      std::vector<Value> parts;
      for (const Value weight : weights) parts.push_back(weight.node->operands[which]);
      operands.push_back(join_weights(builder, parts, joining));
    }
    const Type type{first.type().dtype, {weights[0].size(0), total}};
    return builder.append(first.op, std::move(operands), {type}, first.attributes).value();
  }
  // Joined in the order that they are stored in, which copies whole lines.
  const int columns = is_depth_major(weights[0]) ? 0 : 1;
  const bool alternates = joining == Joining::kAlternating;
  std::vector<Value> pieces;
  for (const Value weight : weights) {
    const Value piece = builder.move_axis(copy_weight(builder, weight), 1, columns);
    pieces.push_back(alternates ? builder.unsqueeze(piece, columns + 1) : piece);
  }
  Shape shape(2, weights[0].size(0));
  shape[columns] = total;
  const Value joined = builder.reshape(builder.concat(pieces, columns + alternates), shape);
  // What is narrower than its type is left for packing, which keeps it so.
  const bool is_plain = !packed_format(weights[0]) && !under_view(weights[0]).is(Op::kCast);
  return builder.move_axis(is_plain ? stored(builder, joined) : joined, columns, 1);
}

}  // namespace graphc
