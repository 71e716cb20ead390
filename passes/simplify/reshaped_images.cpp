#include "passes/simplify/reshaped_images.h"

#include <algorithm>

#include "ir/index_map.h"
#include "passes/analysis/rows.h"

namespace graphc {
namespace {

// Enough to centre and square, with a cast or two.
constexpr int kMostRepeatedNodes = 4;

// [N, C, pixels]
Shape planes_of(Value image) {
  const std::span<const Size> shape = image.shape();
  return {shape.front(), shape.back(), product(shape.subspan(1, shape.size() - 2))};
}

Value under_reshapes(Value value) {
  while (is_reshape(*value.node)) value = value.node->operands[0];
  return value;
}

}  // namespace

ReshapedImages::ReshapedImages(const Function& function, Rewriter& rewriter)
    : rewriter_(rewriter), is_statistic_(function.nodes().size()) {
  const auto is_statistic = [&](Value value) -> bool { return is_statistic_[value.node->id]; };
  const auto is_no_data = [&](Value value) {
    while (value.is(Op::kView) || value.is(Op::kCast)) value = value.node->operands[0];
    return is_statistic(value) || value.is(Op::kFill) || value.is(Op::kIndex);
  };
  for (const auto& node : function.nodes()) {
    const bool passes_on = node->op == Op::kView || node->kind() == OpKind::kElementwise;
    is_statistic_[node->id] = node->op == Op::kReduce ||
                              (passes_on && std::ranges::any_of(node->operands, is_statistic) &&
                               std::ranges::all_of(node->operands, is_no_data));
  }
}

Value ReshapedImages::image_behind(Value value) {
  const auto [entry, is_new] = images_.try_emplace(value);
  if (!is_new || !value.is(Op::kView) || is_reshape(*value.node)) return entry->second;
  const Value image = value.node->operands[0];
  if (image.rank() < 3 || image.type().element_count() != value.type().element_count()) return {};
  const Shape planes = planes_of(image);
  const std::vector<Size> at = {Size::index("image", planes[0]), Size::index("channel", planes[1]),
                                Size::index("pixel", planes[2])};
  const Size source = apply_index_map(value.node->get<attr::IndexMap>().expression, value.shape(),
                                      linearize(at, planes));
  if (source == (at[0] * planes[2] + at[2]) * planes[1] + at[1]) entry->second = image;
  return entry->second;
}

Value ReshapedImages::as_reshaped(Value image, const Shape& shape) {
  Builder& builder = rewriter_.builder();
  const Value reshaped = builder.reshape(builder.move_axis(image, -1, 1), shape);
  images_[reshaped] = image;
  return reshaped;
}

std::optional<Value> ReshapedImages::compute_on_image(const Node& node) {
  Builder& builder = rewriter_.builder();
  std::vector<Value> operands = rewriter_.operands(node);
  const auto found = std::ranges::find_if(
      operands, [&](Value operand) { return static_cast<bool>(image_behind(operand)); });
  if (found == operands.end()) return std::nullopt;
  const Shape shape = image_behind(*found).shape();
  Shape channels_first = shape;
  std::rotate(channels_first.begin() + 1, channels_first.end() - 1, channels_first.end());
  for (Value& operand : operands) {
    const Value image = image_behind(operand);
    operand = image && image.shape() == shape
                  ? image
                  : builder.move_axis(builder.reshape(operand, channels_first), 1, -1);
  }
  return as_reshaped(rewriter_.remake(node, operands), node.type().shape);
}

std::optional<Value> ReshapedImages::reshape(const Node& node) {
  const Value image = image_behind(rewriter_[node.operands[0]]);
  if (!image) return std::nullopt;
  return as_reshaped(image, node.type().shape);
}

bool ReshapedImages::follows_statistic(Value old, Size width, int budget) const {
  const Node& node = *under_reshapes(old).node;
  if (budget == 0 || node.kind() != OpKind::kElementwise ||
      node.device != rewriter_.builder().site().device) {
    return false;
  }
  return std::ranges::any_of(node.operands, [&](Value operand) {
    return is_statistic_[operand.node->id] ? row_broadcast_width(*operand.node) == width
                                           : follows_statistic(operand, width, budget - 1);
  });
}

// `by_channels` is [rows..., channels, pixels]. The result has the last two swapped.
Value ReshapedImages::by_pixels(Value old, const Shape& by_channels) {
  Builder& builder = rewriter_.builder();
  if (!follows_statistic(old, product(std::span(by_channels).last(2)), kMostRepeatedNodes)) {
    const Value image = image_behind(rewriter_[old]);
    const Value rows =
        image ? as_reshaped(image, by_channels) : builder.reshape(rewriter_[old], by_channels);
    return builder.move_axis(rows, -1, -2);
  }
  const Node& node = *under_reshapes(old).node;
  std::vector<Value> operands = node.operands;
  for (Value& operand : operands) operand = by_pixels(operand, by_channels);
  return rewriter_.remake(node, operands);
}

std::optional<Value> ReshapedImages::reduce_by_pixels(const Node& node) {
  const Value image = image_behind(rewriter_[node.operands[0]]);
  if (!image) return std::nullopt;
  const Size pixels = planes_of(image)[2];
  const std::optional<Size> channels = exact_quotient(reduced_width(node), pixels);
  if (!channels) return std::nullopt;
  Shape by_channels = node.type().shape;
  by_channels.insert(by_channels.end(), {*channels, pixels});
  return rewriter_.builder().reduce(node.get<attr::Combine>().combiner,
                                    by_pixels(node.operands[0], by_channels), {-2, -1});
}

}  // namespace graphc
