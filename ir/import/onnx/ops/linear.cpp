// Matrix products and the determinant.
#include "ir/ops/linear.h"

#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/elimination.h"
#include "ir/ops/movement.h"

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

Value determinant(Builder& b, const Call& n) {
  return ops::determinant(b, n.input(0));
}

constexpr Operator kLinearOperators[] = {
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
  return kLinearOperators;
}

}  // namespace graphc::onnx
