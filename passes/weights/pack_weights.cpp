#include "passes/weights/pack_weights.h"

#include <algorithm>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/analysis/views.h"
#include "passes/weights/pack_quantized.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

Size position_in_panels(const std::vector<Size>& at, const Shape& shape) {
  const size_t leading = shape.size() - 2;
  const Size batch = linearize(std::span(at).first(leading), Shape(shape.begin(), shape.end() - 2));
  const Size panel =
      batch * ceil_div(shape.back(), kPanelWidth) + floor_div(at.back(), kPanelWidth);
  return (panel * shape[leading] + at[leading]) * kPanelWidth + mod(at.back(), kPanelWidth);
}

Value in_panels(Builder& builder, Value weight) {
  const Shape& shape = weight.shape();
  const Size panels = ceil_div(shape.back(), kPanelWidth);
  // Padding copies, which is quickest in the order that the weight has.
  const int columns = weight.rank() - (is_depth_major(weight) ? 2 : 1);
  std::vector<Size> high(shape.size());
  high[columns] = panels * kPanelWidth - shape.back();
  const Value padded = builder.pad(builder.move_axis(weight, -1, columns), Shape(shape.size()),
                                   high, Scalar::from_int(weight.dtype(), 0));
  const Size batches = product(std::span(shape).first(shape.size() - 2));
  const Value split = builder.reshape(builder.move_axis(padded, columns, -1),
                                      {batches, weight.size(-2), panels, kPanelWidth});
  return builder.flat_view(
      stored(builder, builder.move_axis(split, 2, 1)), shape,
      [&](const std::vector<Size>& at) { return position_in_panels(at, shape); });
}

Value depth_major(Builder& builder, Value weight) {
  return builder.move_axis(stored(builder, builder.move_axis(weight, -1, -2)), -2, -1);
}

bool is_plain_transpose(Value value) {
  return value.is(Op::kView) && value.rank() == 2 && is_depth_major(value) &&
         value.node->operands[0].shape() == Shape{value.size(1), value.size(0)};
}

class Packer {
 public:
  explicit Packer(const Function& function)
      : rewriter_(function), builder_(rewriter_.builder()), readers_(function, rewriter_) {}

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      if (node.op == Op::kConstant) return pack_tied_table(node);
      if (node.op == Op::kView && node.operands[0].is(Op::kConstant)) {
        const Value source = rewriter_[node.operands[0]];
        if (source.is(Op::kView)) return rewriter_.remake(node, {source});
      }
      if (node.op == Op::kMatMul && node.device == Device::kCuda) {
        if (const auto weight = with_levels_along_depth(rewriter_, node.operands[1])) {
          return rewriter_.remake(node, {rewriter_[node.operands[0]], *weight});
        }
      }
      if (node.op != Op::kMatMul || !is_packable(node)) return std::nullopt;
      return rewriter_.remake(node, {rewriter_[node.operands[0]], pack(node)});
    });
  }

 private:
  // A slice or a broadcast of a weight would be stored beside the weight, or many times over.
  static bool is_packable(const Node& matmul) {
    const Value weight = matmul.operands[1];
    return is_weight(weight) && weight.type().element_count() != 0 &&
           weight.type().element_count() == under_view(weight).type().element_count();
  }

  // Whether another layout would make a second copy.
  bool is_tied(const Node& matmul) const {
    const Node& weight = *matmul.operands[1].node;
    const auto multiplies = [&](const Node* reader) {
      return reader->op == Op::kMatMul && reader->device == matmul.device &&
             reader->operands[0].node != &weight;
    };
    return (weight.op == Op::kView && rewriter_.uses(*weight.operands[0].node) > 1) ||
           !is_read_only_by(weight, multiplies);
  }

  template <typename Test>
  bool is_read_only_by(const Node& node, const Test& test) const {
    return readers_.are_all_uses(node) && std::ranges::all_of(readers_.of(node), test);
  }

  Value pack(const Node& matmul) {
    const Value weight = rewriter_[matmul.operands[1]];
    if (is_view_of_panels(weight) || is_tied(matmul)) return weight;
    if (matmul.device == Device::kHost) {
      return weight.dtype() == DType::kF32 ? in_panels(builder_, weight) : stored(builder_, weight);
    }
    const int lanes = 16 / byte_width(weight.dtype());
    const bool only_columns_are_whole =
        !exact_quotient(weight.size(-2), lanes) && exact_quotient(weight.size(-1), lanes);
    return only_columns_are_whole ? stored(builder_, weight) : depth_major(builder_, weight);
  }

  // An embedding that is also the output layer is kept as panels alone, and gathered from those.
  std::optional<Value> pack_tied_table(const Node& table) {
    if (table.type().dtype != DType::kF32 || table.type().element_count() == 0) return std::nullopt;
    bool is_gathered = false;
    bool is_multiplied = false;
    const auto multiplies = [](const Node* reader) { return reader->op == Op::kMatMul; };
    const bool fits = is_read_only_by(table, [&](const Node* reader) {
      if (reader->device != Device::kHost) return false;
      if (reader->op == Op::kGather) return is_gathered = true;
      return is_multiplied = reader->op == Op::kView && is_plain_transpose(reader->value()) &&
                             is_read_only_by(*reader, multiplies);
    });
    if (!fits || !is_gathered || !is_multiplied) return std::nullopt;
    builder_.site().device = Device::kHost;
    const Value copy = builder_.append(Op::kConstant, {}, table.types, table.attributes).value();
    return builder_.move_axis(in_panels(builder_, builder_.move_axis(copy, 0, 1)), 0, 1);
  }

  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
};

}  // namespace

FunctionRef pack_weights(const Function& function) {
  return Packer(function).run();
}

bool is_view_of_panels(Value matrices) {
  if (!matrices.is(Op::kView) || matrices.dtype() != DType::kF32) return false;
  Shape padded = matrices.shape();
  if (padded.size() < 2 || !constant_sizes(padded)) return false;
  const Size position = position_in_panels(coordinates(padded), padded);
  padded.back() = ceil_div(padded.back(), kPanelWidth) * kPanelWidth;
  return matrices.node->operands[0].type().element_count() == product(padded) &&
         recombine(matrices.node->get<attr::IndexMap>().expression) == recombine(position);
}

}  // namespace graphc
