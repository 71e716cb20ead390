#include "passes/lower/line_totals.h"

#include <unordered_map>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/rows.h"

namespace graphc {
namespace {

constexpr int64_t kLeastElements = 1 << 16;  // of an image that is worth a second kernel
constexpr int64_t kLeastSide = 8;
constexpr int64_t kLeastChannels = 8;

// The channels in each row of the reduction, if `rows` shows it all the pixels of neighbouring
// channels of an [images, height, width, channels].
std::optional<Size> channels_in_row(Value rows, Size width) {
  if (!rows.is(Op::kView)) return std::nullopt;
  const Value image = rows.node->operands[0];
  if (image.rank() != 4 || image.type().element_count() != rows.type().element_count() ||
      typical_value(image.size(1) * image.size(2) * image.size(3)) < kLeastElements ||
      std::min(typical_value(image.size(1)), typical_value(image.size(2))) < kLeastSide ||
      image.size(3).constant().value_or(0) < kLeastChannels) {
    return std::nullopt;
  }
  const Size pixels = image.size(1) * image.size(2);
  const std::optional<Size> members = exact_quotient(width, pixels);
  const std::optional<Size> groups = members ? exact_quotient(image.size(3), *members) : members;
  if (!groups) return std::nullopt;
  const Size row = Size::index("image", image.size(0)) * *groups + Size::index("group", *groups);
  const Size pixel = Size::index("pixel", pixels);
  const Size member = Size::index("member", *members);
  const Size expected = (Size::index("image", image.size(0)) * pixels + pixel) * image.size(3) +
                        Size::index("group", *groups) * *members + member;
  for (const Size column : {pixel * *members + member, member * pixels + pixel}) {
    const Size source = apply_index_map(rows.node->get<attr::IndexMap>().expression, rows.shape(),
                                        row * width + column);
    if (source == expected) return members;
  }
  return std::nullopt;
}

class LineTotaller {
 public:
  explicit LineTotaller(const Function& function) : rewriter_(function), b_(rewriter_.builder()) {}

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      if (node.op != Op::kReduce || node.device != Device::kHost ||
          node.type().dtype != DType::kF32) {
        return std::nullopt;
      }
      const Value rows = node.operands[0];
      if (const std::optional<Size> members = channels_in_row(rows, reduced_width(node))) {
        const Op combiner = node.get<attr::Combine>().combiner;
        const Value image = rewriter_[rows.node->operands[0]];
        const Value lines = combiner == Op::kAdd ? sums_of(image) : along_lines(combiner, image);
        return over_lines(node, in_groups(lines, *members));
      }
      return sum_of_squares(node);
    });
  }

 private:
  Value by_channels(Value image) { return b_.move_axis(image, 2, 3); }
  Value along_lines(Op combiner, Value image) {
    return b_.reduce(combiner, by_channels(image), {3});
  }

  Value sums_of(Value image) {
    Value& sums = sums_[image];
    return sums ? sums : sums = along_lines(Op::kAdd, image);
  }

  // From [images, lines, channels] to [images, groups, lines, members].
  Value in_groups(Value lines, Size members) {
    const Shape split = {lines.size(0), lines.size(1), floor_div(lines.size(2), members), members};
    return b_.move_axis(b_.reshape(lines, split), 1, 2);
  }

  Value over_lines(const Node& reduce, Value groups) {
    return b_.reshape(b_.reduce(reduce.get<attr::Combine>().combiner, groups, {2, 3}),
                      reduce.type().shape);
  }

  // A line's squares about any centre are those about its own mean, and its length times the square
  // of the distance between the two. So a variance need not wait for the mean of the whole image.
  std::optional<Value> sum_of_squares(const Node& node) {
    const Node& square = *node.operands[0].node;
    if (node.get<attr::Combine>().combiner != Op::kAdd || square.op != Op::kMul ||
        square.operands[0] != square.operands[1] || !square.operands[0].is(Op::kSub)) {
      return std::nullopt;
    }
    const Value rows = square.operands[0].node->operands[0];
    const Node& spread = *square.operands[0].node->operands[1].node;
    const std::optional<Size> members = channels_in_row(rows, reduced_width(node));
    if (!members || row_broadcast_width(spread) != reduced_width(node)) return std::nullopt;
    const Value image = rewriter_[rows.node->operands[0]];
    const Size length = image.size(2);
    const auto mean_of = [&](Value sums) { return b_.div(sums, max(length, 1)); };
    const Value own = b_.sub(by_channels(image), b_.unsqueeze(mean_of(sums_of(image)), 3));
    const Value within = in_groups(b_.reduce(Op::kAdd, b_.mul(own, own), {3}), *members);
    const Value centres =
        b_.reshape(rewriter_[spread.operands[0]], {within.size(0), within.size(1), 1, 1});
    const Value apart = b_.sub(mean_of(in_groups(sums_of(image), *members)), centres);
    return over_lines(node, b_.add(within, b_.mul(b_.mul(apart, apart), length)));
  }

  Rewriter rewriter_;
  Builder& b_;
  std::unordered_map<Value, Value> sums_;  // of each line, by image
};

}  // namespace

FunctionRef total_by_lines(const Function& function) {
  return LineTotaller(function).run();
}

}  // namespace graphc
