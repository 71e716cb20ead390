// Elementwise functions of one tensor.
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"

namespace graphc::fx {
namespace {

using enum Op;
using std::numbers::pi;

Value as_float(Call& c) {
  return c.b.cast(c.self(), float_type_for(c.self().dtype()));
}

template <Op kOp>
Object float_function(Call& c) {
  return c.b.unary(kOp, as_float(c));
}

// Integers are already whole.
template <Op kOp>
Object rounding(Call& c) {
  return is_float(c.self().dtype()) ? c.b.unary(kOp, c.self()) : c.self();
}

// Computes a formula of several steps in at least f32.
template <typename Formula>
Value widely(Call& c, const Formula& formula) {
  const Value x = as_float(c);
  return c.b.cast(formula(ops::widen(c.b, x)), x.dtype());
}

// Models floor these, so a whole power of the base must give a whole number.
Value logarithm(Call& c, double base) {
  const Value natural = c.b.unary(kLog, c.operand("self", DType::kF64));
  return c.b.cast(c.b.div(natural, std::log(base)), float_type_for(c.self().dtype()));
}

Object round_decimals(Call& c) {
  const double decimals = c.number("decimals");
  const double scale = std::pow(10.0, std::abs(decimals));
  const Op first = decimals < 0 ? kDiv : kMul;
  const Op second = decimals < 0 ? kMul : kDiv;
  return widely(c, [&](Value x) {
    return c.b.binary(second, c.b.unary(kRound, c.b.binary(first, x, scale)), scale);
  });
}

Object logit(Call& c) {
  return widely(c, [&](Value x) {
    if (c.has("eps")) x = ops::clip(c.b, x, c.number("eps"), 1 - c.number("eps"));
    return c.b.unary(kLog, c.b.div(x, c.b.sub(1, x)));
  });
}

Object sinc(Call& c) {
  return widely(c, [&](Value x) {
    const Value angle = c.b.mul(x, pi);
    return c.b.select(c.b.equal(x, 0), 1, c.b.div(c.b.unary(kSin, angle), angle));
  });
}

Object sign(Call& c) {
  const Value signs = ops::sign(c.b, c.self());
  return is_float(signs.dtype()) ? c.b.select(ops::is_nan(c.b, signs), 0, signs) : signs;
}

Value equals_infinity(Call& c, double sign) {
  return c.b.equal(as_float(c), sign * std::numeric_limits<double>::infinity());
}

}  // namespace

void add_elementary_functions(OperatorTable& t) {
  const auto add = [&](std::string_view names, auto lower) {
    t.add(names, "self", kKeepsLayout, lower);
  };
  add("sqrt", float_function<kSqrt>);
  add("rsqrt", float_function<kRsqrt>);
  add("exp", float_function<kExp>);
  add("expm1 special_expm1", float_function<kExpm1>);
  add("log", float_function<kLog>);
  add("log1p special_log1p", float_function<kLog1p>);
  add("sigmoid special_expit", float_function<kSigmoid>);
  add("erf special_erf", float_function<kErf>);
  add("sin", float_function<kSin>);
  add("cos", float_function<kCos>);
  add("tan", float_function<kTan>);
  add("asin arcsin", float_function<kAsin>);
  add("acos arccos", float_function<kAcos>);
  add("atan arctan", float_function<kAtan>);
  add("sinh", float_function<kSinh>);
  add("cosh", float_function<kCosh>);
  add("tanh", float_function<kTanh>);
  add("asinh arcsinh", float_function<kAsinh>);
  add("acosh arccosh", float_function<kAcosh>);
  add("atanh arctanh", float_function<kAtanh>);
  add("log2", [](Call& c) { return logarithm(c, 2); });
  add("log10", [](Call& c) { return logarithm(c, 10); });
  add("exp2 special_exp2", [](Call& c) { return c.b.binary(kPow, 2, as_float(c)); });
  add("erfc special_erfc", [](Call& c) {
    const Value x = c.operand("self", DType::kF64);
    return c.b.cast(c.b.sub(1, c.b.unary(kErf, x)), float_type_for(c.self().dtype()));
  });
  add("sinc special_sinc", sinc);
  add("deg2rad", [](Call& c) { return ops::scaled(c.b, as_float(c), pi / 180); });
  add("rad2deg", [](Call& c) { return ops::scaled(c.b, as_float(c), 180 / pi); });
  add("reciprocal", [](Call& c) { return ops::reciprocal(c.b, as_float(c)); });
  t.add("logit special_logit", "self, eps=None", kKeepsLayout, logit);

  add("floor", rounding<kFloor>);
  add("ceil", rounding<kCeil>);
  add("round", rounding<kRound>);
  add("trunc fix", rounding<kTrunc>);
  t.add("round.decimals", "self, decimals", kKeepsLayout, round_decimals);
  add("frac", [](Call& c) { return c.b.sub(c.self(), c.b.unary(kTrunc, c.self())); });
  add("neg negative", [](Call& c) { return c.b.unary(kNeg, c.self()); });
  add("abs absolute", [](Call& c) { return c.b.unary(kAbs, c.self()); });
  add("square", [](Call& c) {
    const Value x = c.self();
    return ops::square(c.b, x.dtype() == DType::kBool ? c.b.cast(x, DType::kI64) : x);
  });
  add("sign sgn", sign);

  add("isnan", [](Call& c) { return ops::is_nan(c.b, c.self()); });
  add("isinf", [](Call& c) { return ops::is_inf(c.b, c.self()); });
  add("isfinite", [](Call& c) { return ops::is_finite(c.b, c.self()); });
  add("isposinf", [](Call& c) { return equals_infinity(c, 1); });
  add("isneginf", [](Call& c) { return equals_infinity(c, -1); });
}

}  // namespace graphc::fx
