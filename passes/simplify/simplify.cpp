#include "passes/simplify/simplify.h"

#include <algorithm>
#include <cmath>

#include "ir/casts.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"

namespace graphc {
namespace {

using Operands = std::vector<Value>;

std::optional<Scalar> fill_value(Value value) {
  return value.is(Op::kFill) ? std::optional(value.node->get<attr::Fill>().value) : std::nullopt;
}

// Bit for bit, so that 0.0 and -0.0 differ.
bool is_fill(Value value, double number) {
  return fill_value(value) == Scalar::from_double(value.dtype(), number);
}

// The right operand that leaves the left one as it is.
std::optional<double> neutral_element(Op op, DType dtype) {
  switch (op) {
    case Op::kAdd: return -0.0;
    case Op::kSub:
    case Op::kOr:
    case Op::kXor:
    case Op::kShiftLeft:
    case Op::kShiftRight: return 0.0;
    case Op::kMul:
    case Op::kDiv:
    case Op::kPow: return 1.0;
    case Op::kAnd: return dtype == DType::kBool ? 1.0 : -1.0;
    default: return std::nullopt;
  }
}

std::optional<Value> drop_neutral_operand(const Node& node, const Operands& x) {
  const auto neutral = neutral_element(node.op, node.type().dtype);
  if (!neutral) return std::nullopt;
  if (is_fill(x[1], *neutral)) return x[0];
  if (info(node.op).commutative && is_fill(x[0], *neutral)) return x[1];
  return std::nullopt;
}

std::optional<Value> simplify_power(Builder& builder, const Operands& x) {
  const bool real = is_float(x[0].dtype());
  if (is_fill(x[1], 2)) return builder.mul(x[0], x[0]);
  if (is_fill(x[1], 3)) return builder.mul(builder.mul(x[0], x[0]), x[0]);
  if (real && is_fill(x[1], -1)) return builder.div(1, x[0]);
  return std::nullopt;
}

std::optional<Value> simplify_quotient(Builder& builder, const Operands& x) {
  if (!is_float(x[0].dtype())) return std::nullopt;
  if (is_fill(x[0], 1) && x[1].is(Op::kSqrt)) {
    merge_into(builder.site().origins, x[1].node->origins);
    return builder.unary(Op::kRsqrt, x[1].node->operands[0]);
  }
  // Only a power of two has an exact reciprocal; this one fits every float type.
  const auto divisor = fill_value(x[1]);
  int exponent = 0;
  if (divisor && std::frexp(divisor->as_double(), &exponent) == 0.5 && std::abs(exponent) < 14) {
    return builder.mul(x[0], 1 / divisor->as_double());
  }
  return std::nullopt;
}

std::optional<Size> index_expression(Value value) {
  if (value.is(Op::kIndex)) return value.node->get<attr::IndexMap>().expression;
  if (value.is(Op::kFill) && value.dtype() == DType::kI64) return fill_value(value)->as_int();
  return std::nullopt;
}

// Masks are often built from comparisons such as arange(n) >= 0.
std::optional<Value> compare_indices(Builder& builder, const Node& node, const Operands& x) {
  const auto a = index_expression(x[0]);
  const auto b = index_expression(x[1]);
  if (!a || !b) return std::nullopt;
  const bool strict = node.op == Op::kLess;
  const bool always = strict ? provably_less(*a, *b) : provably_less_equal(*a, *b);
  const bool never = strict ? provably_less_equal(*b, *a) : provably_less(*b, *a);
  if (!always && !never) return std::nullopt;
  return builder.fill(DType::kBool, always ? 1 : 0, node.type().shape);
}

// A batch of products with one broadcast matrix is one tall product.
std::optional<Value> unbatch_matmul(Builder& builder, const Node& node, const Operands& x) {
  if (!x[1].is(Op::kView) || x[1].rank() < 3 || x[1].node->device != node.device)
    return std::nullopt;
  const std::vector<Size> at = coordinates(x[1].shape());
  const Size position = x[1].node->get<attr::IndexMap>().expression;
  if (std::any_of(at.begin(), at.end() - 2, [&](Size batch) { return position.mentions(batch); })) {
    return std::nullopt;
  }
  const Value matrix =
      builder.view(x[1], {x[1].size(-2), x[1].size(-1)}, [&](std::vector<Size> to) {
        to.insert(to.begin(), at.size() - 2, 0);
        return to;
      });
  return builder.matmul(x[0], matrix, node.type().dtype);
}

std::optional<Value> simplify_node(Builder& builder, const Node& node, const Operands& x) {
  const bool follows_twin = x[0].is(node.op) && x[0].node->device == node.device;
  switch (node.op) {
    case Op::kNeg:
    case Op::kNot: return follows_twin ? std::optional(x[0].node->operands[0]) : std::nullopt;
    case Op::kCast:
      if (follows_twin && is_lossless_cast(x[0].node->operands[0].dtype(), x[0].dtype()) &&
          is_float(x[0].node->operands[0].dtype()) == is_float(x[0].dtype())) {
        return builder.cast(x[0].node->operands[0], node.type().dtype);
      }
      return std::nullopt;
    case Op::kSelect:
      if (const auto condition = fill_value(x[0])) return condition->as_int() != 0 ? x[1] : x[2];
      return x[1] == x[2] ? std::optional(x[1]) : std::nullopt;
    case Op::kPow: return simplify_power(builder, x);
    case Op::kDiv: return simplify_quotient(builder, x);
    case Op::kLess:
    case Op::kLessEqual: return compare_indices(builder, node, x);
    default: return std::nullopt;
  }
}

}  // namespace

FunctionRef simplify(const Function& function) {
  Rewriter rewriter(function);
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (node.op == Op::kMatMul)
      return unbatch_matmul(rewriter.builder(), node, rewriter.operands(node));
    if (node.op != Op::kView && node.kind() != OpKind::kElementwise) return std::nullopt;
    const Operands x = rewriter.operands(node);
    if (const auto operand = drop_neutral_operand(node, x)) return operand;
    if (const auto simpler = simplify_node(rewriter.builder(), node, x)) return simpler;
    const bool uniform = std::all_of(x.begin(), x.end(), [](Value v) { return v.is(Op::kFill); });
    if (uniform || node.op == Op::kView) return rewriter.remake(node, x);
    return std::nullopt;
  });
}

}  // namespace graphc
