#include "passes/simplify/choose_matrices.h"

#include "ir/index_map.h"
#include "ir/ops/experts.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/rewrite.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

// A batch with this many rows reads its matrix well enough by itself.
constexpr int64_t kRowsWorthAMatrix = 32;

struct Choice {
  Value matrices;  // [count, R, C]
  Value chosen;    // [batches]
};

Size position_under_view(Value value, Size position) {
  if (!value.is(Op::kView)) return position;
  return apply_index_map(value.node->get<attr::IndexMap>().expression, value.shape(), position);
}

// Weights that arrive as inputs are told from a cache of keys by their rank.
bool is_stack_of_weights(Value data) {
  const Value source = under_view(data);
  return source.is(Op::kConstant) || (source.is(Op::kParameter) && source.rank() == 3);
}

// For an operand [..., R, C] of which each batch is one whole matrix of a gather's data.
std::optional<Choice> find_choice(Rewriter& rewriter, const Node& matmul, Value operand) {
  const Node& gather = *under_view(operand).node;
  const Shape matrix = {operand.size(-2), operand.size(-1)};
  if (gather.op != Op::kGather || gather.operands.size() != 2 || gather.device != matmul.device ||
      rewriter.uses(gather) > 1 || !is_stack_of_weights(gather.operands[0]) ||
      !constant_sizes(matrix) || min(matrix[0], matrix[1]).value() < 2) {
    return std::nullopt;
  }
  const Size batches = product(std::span(operand.shape()).first(operand.rank() - 2));
  const Size batch = Size::index("batch", batches);
  const Size row = Size::index("row", matrix[0]);
  const Size column = Size::index("column", matrix[1]);
  const Size position =
      position_under_view(operand, (batch * matrix[0] + row) * matrix[1] + column);
  const Size chooser = position_under_view(gather.operands[1], position);
  if (chooser.mentions(row) || chooser.mentions(column)) return std::nullopt;

  const Value data = gather.operands[0];
  const std::vector<int>& axes = gather.get<attr::Indexing>().axes;
  const std::vector<Size> gathered = delinearize(position, gather.type().shape);
  Size count;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axes[axis] == attr::Indexing::kIndexed) {
      count = data.size(axis);
    } else if (gathered[axes[axis]].mentions(batch)) {
      return std::nullopt;
    }
  }
  const auto in_data = [&](const std::vector<Size>& at) {
    std::vector<Size> source;
    source.reserve(axes.size());
    for (const int follows : axes) {
      source.push_back(follows == attr::Indexing::kIndexed
                           ? at[0]
                           : gathered[follows].substitute({{row, at[1]}, {column, at[2]}}));
    }
    return source;
  };
  const auto in_indices = [&](const std::vector<Size>& at) {
    return batch.is_symbol() ? chooser.substitute({{batch, at[0]}}) : chooser;
  };
  Builder& builder = rewriter.builder();
  merge_into(builder.site().origins, gather.origins);
  return Choice{builder.view(rewriter[data], {count, matrix[0], matrix[1]}, in_data),
                builder.flat_view(rewriter[under_view(gather.operands[1])], {batches}, in_indices)};
}

// x is [..., M, K]. The result is [batches, M, N].
Value multiply(Builder& builder, Value x, const Choice& choice, DType result) {
  const Size batches = choice.chosen.size(0);
  const Size rows = x.size(-2);
  const bool sorts = provably_less(rows, kRowsWorthAMatrix) && batches != 1 &&
                     ops::is_worth_sorting(batches, choice.matrices.size(0));
  const ops::RowGroups groups(builder, choice.chosen, sorts);
  const Value sorted = groups.sorted(ops::reinterpret(builder, x, {batches, rows, x.size(-1)}));
  const Value products = ops::multiply_chosen(
      builder, ops::flatten(builder, sorted, 0, 1), choice.matrices,
      ops::repeat_interleave(builder, groups.sorted(choice.chosen), 0, rows), result);
  return groups.unsorted(ops::reinterpret(builder, products, {batches, rows, products.size(1)}));
}

}  // namespace

FunctionRef choose_matrices(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (node.op != Op::kMatMul) return std::nullopt;
    const auto& [dtype, shape] = node.type();
    if (node.operands[0].dtype() != DType::kF32 && !is_half(node.operands[0].dtype())) {
      return std::nullopt;
    }
    if (const auto right = find_choice(rewriter, node, node.operands[1])) {
      return ops::reinterpret(builder, multiply(builder, rewriter[node.operands[0]], *right, dtype),
                              shape);
    }
    // A matrix on the left of a column is a transposed one on the right of a row.
    if (node.operands[1].size(-1) != 1) return std::nullopt;
    auto left = find_choice(rewriter, node, node.operands[0]);
    if (!left) return std::nullopt;
    left->matrices = ops::transpose_matrices(builder, left->matrices);
    const Value x = ops::transpose_matrices(builder, rewriter[node.operands[1]]);
    return ops::reinterpret(builder, multiply(builder, x, *left, dtype), shape);
  });
}

}  // namespace graphc
