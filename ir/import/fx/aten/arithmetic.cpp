// Elementwise arithmetic, comparisons and logic, with PyTorch's type promotion.
#include <limits>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"

namespace graphc::fx {
namespace {

using enum Op;

struct Pair {
  Value left;
  Value right;
  DType result;
};

// PyTorch computes 16-bit floats in f32, so a number beside one is never rounded to 16 bits.
Pair pair_as(Call& c, DType result) {
  const bool both_tensors = c.is_tensor("self") && c.is_tensor("other");
  const DType dtype = both_tensors ? result : ops::widened(result);
  return {c.operand("self", dtype), c.operand("other", dtype), result};
}

Pair promoted(Call& c) {
  return pair_as(c, c.common_type({"self", "other"}));
}

Pair as_floats(Call& c) {
  return pair_as(c, float_type_for(c.common_type({"self", "other"})));
}

// On bools, sums and maxima are "or"; products and minima are "and".
Value combine(Builder& b, Op op, Value x, Value y) {
  if (x.dtype() == DType::kBool && (op == kAdd || op == kMax)) op = kOr;
  if (x.dtype() == DType::kBool && (op == kMul || op == kMin)) op = kAnd;
  return b.binary(op, x, y);
}

template <Op kOp>
Object binary(Call& c) {
  const Pair x = promoted(c);
  return c.b.cast(combine(c.b, kOp, x.left, x.right), x.result);
}

template <Op kOp, bool kSwapped = false>
Object with_alpha(Call& c) {
  Pair x = promoted(c);
  if (kSwapped) std::swap(x.left, x.right);
  if (c["alpha"].constant() != 1.0) {
    x.left = ops::widen(c.b, x.left);
    x.right = combine(c.b, kMul, ops::widen(c.b, x.right), c.operand("alpha", x.left.dtype()));
  }
  return c.b.cast(combine(c.b, kOp, x.left, x.right), x.result);
}

Object divide(Call& c, std::string_view rounding) {
  const Pair x = rounding.empty() ? as_floats(c) : promoted(c);
  if (rounding == "floor") return c.b.cast(ops::floor_divide(c.b, x.left, x.right), x.result);
  if (!rounding.empty() && rounding != "trunc") throw InputError("unknown rounding '{}'", rounding);
  const Value quotient = c.b.div(x.left, x.right);
  const bool truncates = !rounding.empty() && is_float(x.result);
  return c.b.cast(truncates ? c.b.unary(kTrunc, quotient) : quotient, x.result);
}

Object power(Call& c) {
  const DType dtype = c.common_type({"self", "exponent"});
  if (const auto exponent = c["exponent"].constant()) {
    return ops::power(c.b, c.operand("self", dtype), *exponent);
  }
  const DType wide = ops::widened(dtype);
  return c.b.cast(c.b.binary(kPow, c.operand("self", wide), c.operand("exponent", wide)), dtype);
}

template <Op kOp, bool kSwapped = false>
Object compare(Call& c) {
  DType dtype = c.common_type({"self", "other"});
  if (dtype == DType::kBool && kOp != kEqual && kOp != kNotEqual) dtype = DType::kU8;
  const Value x = c.operand("self", dtype);
  const Value y = c.operand("other", dtype);
  return kSwapped ? c.b.binary(kOp, y, x) : c.b.binary(kOp, x, y);
}

template <Op kOp>
Object logical(Call& c) {
  return c.b.binary(kOp, c.operand("self", DType::kBool), c.operand("other", DType::kBool));
}

Object clamp(Call& c) {
  const DType dtype = c.common_type({"self", "min", "max"});
  Value x = c.operand("self", dtype);
  if (c.has("min")) x = combine(c.b, kMax, x, c.operand("min", dtype));
  if (c.has("max")) x = combine(c.b, kMin, x, c.operand("max", dtype));
  return x;
}

// self + value * (tensor1 op tensor2)
template <Op kOp>
Object add_scaled(Call& c) {
  const DType dtype = c.common_type({"self", "tensor1", "tensor2"});
  const DType wide = ops::widened(dtype);
  const Value first = c.b.mul(c.operand("value", wide), c.operand("tensor1", wide));
  const Value term = c.b.binary(kOp, first, c.operand("tensor2", wide));
  return c.b.cast(c.b.add(c.operand("self", wide), term), dtype);
}

Object lerp(Call& c) {
  const DType dtype = c.common_type({"self", "end"});
  const Value start = c.operand("self", ops::widened(dtype));
  const Value end = c.operand("end", start.dtype());
  const Value weight = c.operand("weight", start.dtype());
  // Starting from the nearer end makes both ends exact.
  const Value span = c.b.sub(end, start);
  const Value from_start = c.b.add(start, c.b.mul(weight, span));
  const Value from_end = c.b.sub(end, c.b.mul(c.b.sub(1, weight), span));
  return c.b.cast(c.b.select(c.b.less(weight, 0.5), from_start, from_end), dtype);
}

template <Op kOp>
Object ignoring_nan(Call& c) {
  const Pair x = promoted(c);
  const Value best = combine(c.b, kOp, x.left, x.right);
  return c.b.select(ops::is_nan(c.b, x.left), x.right,
                    c.b.select(ops::is_nan(c.b, x.right), x.left, best));
}

Object is_close(Call& c) {
  Builder& b = c.b;
  const Pair x = as_floats(c);
  const Value allowed = b.add(b.mul(b.unary(kAbs, x.right), c.number("rtol")), c.number("atol"));
  const Value error = b.unary(kAbs, b.sub(x.left, x.right));
  const Value near = b.binary(kAnd, ops::is_finite(b, error), b.less_equal(error, allowed));
  const Value close = b.binary(kOr, near, b.equal(x.left, x.right));
  if (!c.flag("equal_nan")) return close;
  return b.binary(kOr, close, b.binary(kAnd, ops::is_nan(b, x.left), ops::is_nan(b, x.right)));
}

Object nan_to_num(Call& c) {
  Value x = c.self();
  if (!is_float(x.dtype())) return x;
  const uint64_t bits = Scalar::highest(x.dtype()).bits() - 1;  // the float just below infinity
  const double largest = Scalar::from_bytes(x.dtype(), &bits).as_double();
  const double infinity = std::numeric_limits<double>::infinity();
  Value result = c.b.select(ops::is_nan(c.b, x), c.number_or("nan", 0), x);
  result = c.b.select(c.b.equal(x, infinity), c.number_or("posinf", largest), result);
  return c.b.select(c.b.equal(x, -infinity), c.number_or("neginf", -largest), result);
}

// True for -0.0 too.
Value has_sign_bit(Builder& b, Value x) {
  if (!is_float(x.dtype())) return b.less(b.cast(x, DType::kF32), 0);
  const int width = byte_width(x.dtype());
  return b.less(b.bitcast(x, width == 2 ? DType::kI16 : width == 4 ? DType::kI32 : DType::kI64), 0);
}

void add_binary_functions(OperatorTable& t) {
  constexpr std::string_view kBinary = "self, other";
  t.add("add.Tensor|Scalar", "self, other, alpha=1", kKeepsLayout, with_alpha<kAdd>);
  t.add("sub.Tensor|Scalar subtract.Tensor|Scalar", "self, other, alpha=1", kKeepsLayout,
        with_alpha<kSub>);
  t.add("rsub.Tensor|Scalar", "self, other, alpha=1", kKeepsLayout, with_alpha<kSub, true>);
  t.add("mul.Tensor|Scalar multiply.Tensor|Scalar", kBinary, kKeepsLayout, binary<kMul>);
  t.add("div.Tensor|Scalar divide.Tensor|Scalar true_divide.Tensor|Scalar", kBinary, kKeepsLayout,
        [](Call& c) { return divide(c, ""); });
  t.add("div.Tensor_mode|Scalar_mode divide.Tensor_mode|Scalar_mode", "self, other, rounding_mode",
        kKeepsLayout, [](Call& c) { return divide(c, c.text("rounding_mode")); });
  t.add("floor_divide.default|Scalar floor_divide_.Tensor", kBinary, kKeepsLayout,
        [](Call& c) { return divide(c, "floor"); });
  t.add("fmod.Tensor|Scalar", kBinary, kKeepsLayout, binary<kRem>);
  t.add("remainder.Tensor|Scalar|Scalar_Tensor", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = promoted(c);
    return c.b.cast(ops::python_mod(c.b, x.left, x.right), x.result);
  });
  t.add("pow.Tensor_Tensor|Tensor_Scalar|Scalar pow_.Tensor", "self, exponent", kKeepsLayout,
        power);
  t.add("maximum max.other", kBinary, kKeepsLayout, binary<kMax>);
  t.add("minimum min.other", kBinary, kKeepsLayout, binary<kMin>);
  t.add("fmax", kBinary, kKeepsLayout, ignoring_nan<kMax>);
  t.add("fmin", kBinary, kKeepsLayout, ignoring_nan<kMin>);
  t.add("atan2 arctan2", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = as_floats(c);
    return c.b.binary(kAtan2, x.left, x.right);
  });
  t.add("hypot", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = as_floats(c);
    const Value left = ops::square(c.b, c.b.cast(x.left, DType::kF64));
    const Value right = ops::square(c.b, c.b.cast(x.right, DType::kF64));
    return c.b.cast(c.b.unary(kSqrt, c.b.add(left, right)), x.result);
  });
  t.add("logaddexp", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = as_floats(c);
    const Value gap = c.b.select(c.b.equal(x.left, x.right), 0, c.b.sub(x.left, x.right));
    const Value lesser = c.b.unary(kExp, c.b.unary(kNeg, c.b.unary(kAbs, gap)));
    return c.b.add(c.b.max(x.left, x.right), c.b.unary(kLog1p, lesser));
  });
  t.add("xlogy.Tensor|Scalar_Self|Scalar_Other", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = as_floats(c);
    const Value vanishes = c.b.binary(kAnd, c.b.equal(x.left, 0), c.b.equal(x.right, x.right));
    return c.b.cast(c.b.select(vanishes, 0, c.b.mul(x.left, c.b.unary(kLog, x.right))), x.result);
  });
  t.add("ldexp.Tensor", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = as_floats(c);
    return c.b.mul(x.left, c.b.binary(kPow, 2, x.right));
  });
  t.add("heaviside", "self, values", kKeepsLayout, [](Call& c) {
    const Value x = c.self();
    const Value step = c.b.cast(c.b.less(0, c.b.cast(x, DType::kF64)), x.dtype());
    return c.b.select(c.b.cast(x, DType::kBool), step, c.operand("values", x.dtype()));
  });
  t.add("float_power.Tensor_Tensor|Tensor_Scalar|Scalar", "self, exponent", kKeepsLayout,
        [](Call& c) {
          return c.b.binary(kPow, c.operand("self", DType::kF64),
                            c.operand("exponent", DType::kF64));
        });
  t.add("copysign.Tensor|Scalar", kBinary, kKeepsLayout, [](Call& c) {
    const Pair x = as_floats(c);
    const Value size = c.b.unary(kAbs, x.left);
    return c.b.cast(c.b.select(has_sign_bit(c.b, x.right), c.b.unary(kNeg, size), size), x.result);
  });
}

void add_comparisons_and_logic(OperatorTable& t) {
  constexpr std::string_view kBinary = "self, other";
  t.add("eq.Tensor|Scalar", kBinary, kKeepsLayout, compare<kEqual>);
  t.add("ne.Tensor|Scalar not_equal.Tensor|Scalar", kBinary, kKeepsLayout, compare<kNotEqual>);
  t.add("lt.Tensor|Scalar less.Tensor|Scalar", kBinary, kKeepsLayout, compare<kLess>);
  t.add("le.Tensor|Scalar less_equal.Tensor|Scalar", kBinary, kKeepsLayout, compare<kLessEqual>);
  t.add("gt.Tensor|Scalar greater.Tensor|Scalar", kBinary, kKeepsLayout, compare<kLess, true>);
  t.add("ge.Tensor|Scalar greater_equal.Tensor|Scalar", kBinary, kKeepsLayout,
        compare<kLessEqual, true>);
  t.add("isclose", "self, other, rtol=1e-05, atol=1e-08, equal_nan=False", kKeepsLayout, is_close);
  t.add("signbit", "self", kKeepsLayout, [](Call& c) { return has_sign_bit(c.b, c.self()); });

  t.add("bitwise_and.Tensor|Scalar|Scalar_Tensor __and__.Tensor|Scalar", kBinary, kKeepsLayout,
        binary<kAnd>);
  t.add("bitwise_or.Tensor|Scalar|Scalar_Tensor __or__.Tensor|Scalar", kBinary, kKeepsLayout,
        binary<kOr>);
  t.add("bitwise_xor.Tensor|Scalar|Scalar_Tensor __xor__.Tensor|Scalar", kBinary, kKeepsLayout,
        binary<kXor>);
  t.add("bitwise_left_shift.Tensor|Tensor_Scalar|Scalar_Tensor __lshift__.Tensor|Scalar", kBinary,
        kKeepsLayout, binary<kShiftLeft>);
  t.add("bitwise_right_shift.Tensor|Tensor_Scalar|Scalar_Tensor __rshift__.Tensor|Scalar", kBinary,
        kKeepsLayout, binary<kShiftRight>);
  t.add("bitwise_not", "self", kKeepsLayout, [](Call& c) { return c.b.unary(kNot, c.self()); });
  t.add("logical_and", kBinary, kKeepsLayout, logical<kAnd>);
  t.add("logical_or", kBinary, kKeepsLayout, logical<kOr>);
  t.add("logical_xor", kBinary, kKeepsLayout, logical<kXor>);
  t.add("logical_not", "self", kKeepsLayout,
        [](Call& c) { return c.b.unary(kNot, c.operand("self", DType::kBool)); });
}

}  // namespace

void add_arithmetic(OperatorTable& t) {
  add_binary_functions(t);
  add_comparisons_and_logic(t);
  t.add("clamp.default|Tensor clip.default|Tensor", "self, min=None, max=None", kKeepsLayout,
        clamp);
  t.add("clamp_min.default|Tensor", "self, min", kKeepsLayout, clamp);
  t.add("clamp_max.default|Tensor", "self, max", kKeepsLayout, clamp);
  t.add("addcmul", "self, tensor1, tensor2, value=1", kKeepsLayout, add_scaled<kMul>);
  t.add("addcdiv", "self, tensor1, tensor2, value=1", kKeepsLayout, add_scaled<kDiv>);
  t.add("lerp.Tensor|Scalar", "self, end, weight", kKeepsLayout, lerp);
  t.add("nan_to_num", "self, nan=None, posinf=None, neginf=None", kKeepsLayout, nan_to_num);
  t.add("where.self|ScalarOther|ScalarSelf|Scalar", "condition, self, other", kKeepsLayout,
        [](Call& c) {
          const DType dtype = c.common_type({"self", "other"});
          return c.b.select(c.operand("condition", DType::kBool), c.operand("self", dtype),
                            c.operand("other", dtype));
        });
  t.add("masked_fill.Scalar|Tensor", "self, mask, value", kPlain, [](Call& c) {
    const Value x = c.self();
    return c.b.select(c.operand("mask", DType::kBool), c.operand("value", x.dtype()), x);
  });
  t.add("prims::fma", "a, b, c", kKeepsLayout, [](Call& c) {
    const DType dtype = c.common_type({"a", "b", "c"});
    return c.b.add(c.b.mul(c.operand("a", dtype), c.operand("b", dtype)), c.operand("c", dtype));
  });
}

}  // namespace graphc::fx
