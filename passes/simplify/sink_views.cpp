#include "passes/simplify/sink_views.h"

#include <algorithm>

#include "ir/encoding.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/simplify/reshaped_images.h"

namespace graphc {
namespace {

// Whether a channels-first value is a view in which neighbouring channels are adjacent in memory.
bool is_stored_channels_last(Value value) {
  if (!value.is(Op::kView) || value.rank() < 3 || is_reshape(*value.node)) return false;
  const std::vector<Size> at = coordinates(value.shape());
  const Size position = value.node->get<attr::IndexMap>().expression;
  const auto form = linear_in(position, at[1]);
  // One number for each channel, broadcast, says nothing about a layout.
  return form && form->coefficient == 1 && std::any_of(at.begin() + 2, at.end(), [&](Size pixel) {
           return position.mentions(pixel);
         });
}

template <typename T>
std::vector<T> with_channels_last(std::vector<T> by_axis) {
  std::rotate(by_axis.begin() + 1, by_axis.begin() + 2, by_axis.end());
  return by_axis;
}

int axis_with_channels_last(int axis, int rank) {
  if (axis <= 0) return axis;
  return axis == 1 ? rank - 1 : axis - 1;
}

std::optional<Value> compute_channels_last(Builder& builder, const Node& node,
                                           std::vector<Value> operands) {
  const int rank = node.type().rank();
  const auto has_rank = [&](Value operand) { return operand.rank() == rank; };
  if (!std::all_of(operands.begin(), operands.end(), has_rank)) return std::nullopt;
  Attributes attributes = node.attributes;
  if (auto* concat = std::get_if<attr::Concat>(&attributes)) {
    concat->axis = axis_with_channels_last(concat->axis, rank);
  } else if (auto* pad = std::get_if<attr::Pad>(&attributes)) {
    pad->low = with_channels_last(pad->low);
  } else if (auto* indexing = std::get_if<attr::Indexing>(&attributes)) {
    if (indexing->axes[1] != 1) return std::nullopt;
    indexing->axes = with_channels_last(indexing->axes);
    for (int& axis : indexing->axes) axis = axis_with_channels_last(axis, rank);
  }
  for (Value& operand : operands) operand = builder.move_axis(operand, 1, -1);
  const Type type{node.type().dtype, with_channels_last(node.type().shape)};
  const Node& moved = builder.append(node.op, std::move(operands), {type}, std::move(attributes));
  return builder.move_axis(moved.value(), -1, 1);
}

// f(shuffle(x), constants) is shuffle(f(x, constants)).
std::optional<Value> compute_before_shuffle(Rewriter& rewriter, const Node& node,
                                            std::vector<Value> operands) {
  const Node* shuffle = nullptr;
  for (const Value operand : operands) {
    if (operand.is(Op::kFill)) continue;
    if (!operand.is(Op::kView) || (shuffle != nullptr && shuffle != operand.node)) return {};
    shuffle = operand.node;
  }
  if (shuffle == nullptr || shuffle->device != node.device) return std::nullopt;
  const Value source = shuffle->operands[0];
  if (source.type().element_count() != node.type().element_count() || is_reshape(*shuffle)) {
    return std::nullopt;
  }
  for (Value& operand : operands) {
    operand = operand.is(Op::kFill)
                  ? rewriter.builder().fill(operand.node->get<attr::Fill>().value, source.shape())
                  : source;
  }
  const Value computed = rewriter.remake(node, operands);
  merge_into(rewriter.builder().site().origins, shuffle->origins);
  return rewriter.remake(*shuffle, {computed});
}

// Whether each node only goes on to the results, through gathers and elementwise work. An image
// that is enlarged on that way had better be turned while it is small.
std::vector<bool> find_way_out(const Function& function) {
  std::vector<bool> leads_out(function.nodes().size(), true);
  for (auto node = function.nodes().rbegin(); node != function.nodes().rend(); ++node) {
    const bool passes_on = (*node)->kind() == OpKind::kElementwise || (*node)->op == Op::kGather;
    for (const Value operand : (*node)->operands) {
      if (!passes_on || !leads_out[(*node)->id]) leads_out[operand.node->id] = false;
    }
  }
  return leads_out;
}

bool enlarges(const Node& node) {
  return node.op == Op::kGather && typical_value(node.type().element_count()) >
                                       typical_value(node.operands[0].type().element_count());
}

}  // namespace

FunctionRef sink_views(const Function& function) {
  Rewriter rewriter(function);
  std::vector<bool> is_image(function.nodes().size());  // comes from a convolution
  ReshapedImages reshaped(function, rewriter);
  const std::vector<bool> leads_out = find_way_out(function);
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    bool reads_channels_last = false;
    for (const Value operand : node.operands) {
      if (!is_image[operand.node->id]) continue;
      is_image[node.id] = node.op != Op::kMatMul;
      reads_channels_last = reads_channels_last || is_stored_channels_last(rewriter[operand]);
    }
    if (node.op == Op::kConv) is_image[node.id] = true;

    const bool elementwise = node.kind() == OpKind::kElementwise;
    const bool movable = elementwise || unpacks_in_place(node) ||
                         (node.kind() == OpKind::kMovement && node.op != Op::kView);
    if (node.device == Device::kHost && leads_out[node.id] && enlarges(node)) return std::nullopt;
    if (movable && reads_channels_last && node.type().rank() >= 3) {
      return compute_channels_last(rewriter.builder(), node, rewriter.operands(node));
    }
    if (elementwise) {
      if (const auto moved = compute_before_shuffle(rewriter, node, rewriter.operands(node))) {
        return moved;
      }
    }
    if (!is_image[node.id]) return std::nullopt;
    if (elementwise) return reshaped.compute_on_image(node);
    if (node.op == Op::kReduce) return reshaped.reduce_by_pixels(node);
    if (is_reshape(node)) return reshaped.reshape(node);
    return std::nullopt;
  });
}

}  // namespace graphc
