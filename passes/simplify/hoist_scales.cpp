#include "passes/simplify/hoist_scales.h"

#include <cmath>

#include "ir/rewrite.h"
#include "passes/analysis/views.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// An operand as factor * rest.
struct Factored {
  Value rest;
  double factor = 1;
};

// Factors near 1 only, so that neither order of the products overflows where the other does not.
std::optional<double> moderate_fill(Value value) {
  if (!value.is(Op::kFill)) return std::nullopt;
  const double number = value.node->get<attr::Fill>().value.as_double();
  return std::abs(number) >= 0x1p-8 && std::abs(number) <= 0x1p8 ? std::optional(number)
                                                                 : std::nullopt;
}

Factored factor_out(Rewriter& rewriter, const Node& matmul, Value operand) {
  const Node& scaled = *under_view(operand).node;
  Factored result{rewriter[operand]};
  if ((scaled.op != Op::kMul && scaled.op != Op::kDiv) || scaled.device != matmul.device ||
      rewriter.uses(scaled) > 1 || rewriter.uses(*operand.node) > 1) {
    return result;
  }
  const bool leads = scaled.op == Op::kMul && scaled.operands[0].is(Op::kFill);
  const auto number = moderate_fill(scaled.operands[leads ? 0 : 1]);
  if (!number) return result;
  result = {rewriter[scaled.operands[leads ? 1 : 0]],
            scaled.op == Op::kMul ? *number : 1 / *number};
  merge_into(rewriter.builder().site().origins, scaled.origins);
  if (operand.is(Op::kView)) result.rest = rewriter.remake(*operand.node, {result.rest});
  return result;
}

}  // namespace

FunctionRef hoist_scales(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    const DType dtype = node.types.empty() ? DType::kBool : node.type().dtype;
    if (node.op != Op::kMatMul || !is_float(dtype) || is_weight(node.operands[0]) ||
        is_weight(node.operands[1])) {
      return std::nullopt;
    }
    const Factored a = factor_out(rewriter, node, node.operands[0]);
    const Factored b = factor_out(rewriter, node, node.operands[1]);
    if (a.rest == rewriter[node.operands[0]] && b.rest == rewriter[node.operands[1]]) {
      return std::nullopt;
    }
    const Type wide{is_half(dtype) ? DType::kF32 : dtype, node.type().shape};
    const Value product = builder.append(Op::kMatMul, {a.rest, b.rest}, {wide}).value();
    return builder.cast(builder.mul(product, a.factor * b.factor), dtype);
  });
}

}  // namespace graphc
