// Matrix products and the determinant.
#include "ir/ops/linear.h"

#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

Value matmul(Builder& b, const Call& n) {
  return b.matmul(n.input(0), n.input(1));
}

Value einsum(Builder& b, const Call& n) {
  return ops::einsum(b, n.text("equation"), n.inputs());
}

Value grouped_matmul(Builder& b, const Call& n) {
  const Value groups = n.input(2);
  ops::expect_rank(groups, 2, "group_indices");
  const Value weights = n.flag("transB") ? ops::transpose_matrices(b, n.input(1)) : n.input(1);
  const Value rows = b.reshape(n.input(0), {groups.size(0), 1, 1, weights.size(1)});
  const Value result = b.squeeze(b.matmul(rows, b.take(weights, groups, 0)), 2);
  return n.optional(3) ? b.add(result, b.take(n.input(3), groups, 0)) : result;
}

// Gaussian elimination with partial pivoting, one column in each turn of a loop.
Value determinant(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const Size size = b.unify(x.size(-1), x.size(-2), "the two sides of a matrix");
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const Value matrices = b.reshape(ops::widen(b, x), {product(batch), size, size});
  const auto eliminate = [&](Size k, const std::vector<Value>& carried) {
    const Value rows = b.iota({size, 1}, 0);
    const Value magnitudes = b.unary(Op::kAbs, b.narrow(carried[0], 2, k, 1));
    const Value best =
        ops::arg_extreme(b, Op::kMax, b.select(b.less(rows, k), -1, magnitudes), 1, true);
    const Value others = b.select(b.equal(rows, best), k, rows);
    const Value order = b.broadcast_to(b.select(b.equal(rows, k), best, others), matrices.shape());
    const Value swapped = ops::gather_elements(b, carried[0], order, 1);

    const Value pivot_row = b.narrow(swapped, 1, k, 1);
    const Value pivot = b.narrow(pivot_row, 2, k, 1);
    const Value ratios = b.select(b.equal(pivot, 0), 0, b.div(b.narrow(swapped, 2, k, 1), pivot));
    const Value signed_pivot = b.select(b.equal(best, k), pivot, b.unary(Op::kNeg, pivot));
    return std::vector{b.sub(swapped, b.mul(ratios, pivot_row)), b.mul(carried[1], signed_pivot)};
  };
  const Value ones = b.fill(matrices.dtype(), 1, {product(batch), 1, 1});
  return b.cast(b.reshape(b.for_loop(size, {matrices, ones}, eliminate)[1], batch), x.dtype());
}

constexpr Operator kOperators[] = {
    {"Det", 11, determinant}, {"Einsum", 12, einsum},
    {"Gemm", 1, lower_gemm},  {"GroupedMatMul", 29, grouped_matmul},
    {"MatMul", 1, matmul},
};

}  // namespace

Value lower_gemm(Builder& b, const Call& n) {
  const auto operand = [&](size_t i, std::string_view transposed) {
    const Value x = n.input(i);
    return n.flag(transposed) && x.rank() > 1 ? ops::transpose_matrices(b, x) : x;
  };
  n.ignore({"broadcast"});  // the addend always may
  const Value left = operand(0, "transA");
  return ops::gemm(b, left, operand(1, "transB"), n.optional(2), n.real("alpha", 1),
                   n.real("beta", 1));
}

Operators linear_operators() {
  return kOperators;
}

}  // namespace graphc::onnx
