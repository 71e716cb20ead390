// Elementwise functions of complex numbers.
#include <cmath>

#include "core/support/error.h"
#include "ir/import/fx/complex/complex.h"
#include "ir/import/fx/complex/parts.h"
#include "ir/ops/math.h"

namespace graphc::fx {
namespace {

using enum Op;

Parts conjugate(Builder& b, const Parts& z) {
  return {z.real, b.unary(kNeg, z.imaginary)};
}

Parts square(Builder& b, const Parts& z) {
  return multiply(b, z, z);
}

Parts reciprocal(Builder& b, const Parts& z) {
  return divide(b, {b.fill(z.real.dtype(), 1)}, z);
}

Parts exponential(Builder& b, const Parts& z) {
  return from_polar(b, b.unary(kExp, z.real), z.imaginary);
}

Parts logarithm(Builder& b, const Parts& z) {
  return {b.unary(kLog, magnitude(b, z)), angle(b, z)};
}

// The larger part comes from a sum, and the smaller from it, so nothing cancels.
Parts root(Builder& b, const Parts& z) {
  const Value half = b.mul(magnitude(b, z), 0.5);
  const Value larger = b.unary(kSqrt, b.add(half, b.mul(b.unary(kAbs, z.real), 0.5)));
  const Value smaller = b.select(b.equal(larger, 0), 0, b.div(z.imaginary, b.mul(larger, 2)));
  const Value is_left = b.less(z.real, 0);
  const Value signed_larger = b.select(b.less(angle(b, z), 0), b.unary(kNeg, larger), larger);
  return {b.select(is_left, b.unary(kAbs, smaller), larger),
          b.select(is_left, signed_larger, smaller)};
}

Parts reciprocal_root(Builder& b, const Parts& z) {
  return reciprocal(b, root(b, z));
}

Parts direction(Builder& b, const Parts& z) {
  const Value length = magnitude(b, z);
  return each_part(z, [&](Value x) { return b.select(b.equal(length, 0), 0, b.div(x, length)); });
}

// f(x) g(y) for z = x + iy
Value separable(Builder& b, const Parts& z, Op f, Op g) {
  const Value first = b.unary(f, z.real);
  return b.mul(first, b.unary(g, z.imaginary));
}

template <Op kF, Op kG, Op kImaginaryF, Op kImaginaryG>
Parts unit_wave(Builder& b, const Parts& z) {
  return {separable(b, z, kF, kG), separable(b, z, kImaginaryF, kImaginaryG)};
}

Parts cosine(Builder& b, const Parts& z) {
  return conjugate(b, unit_wave<kCos, kCosh, kSin, kSinh>(b, z));
}

// (tanh x + i tan y) / (1 + i tanh x tan y), which cannot overflow.
Parts hyperbolic_tangent(Builder& b, const Parts& z) {
  const Parts top = {b.unary(kTanh, z.real), b.unary(kTan, z.imaginary)};
  return divide(b, top, {b.fill(z.real.dtype(), 1), b.mul(top.real, top.imaginary)});
}

// -i tanh(iz)
Parts tangent(Builder& b, const Parts& z) {
  const Parts t = hyperbolic_tangent(b, {b.unary(kNeg, z.imaginary), z.real});
  return {t.imaginary, b.unary(kNeg, t.real)};
}

template <int kBase>
Parts logarithm_to(Builder& b, const Parts& z) {
  return each_part(logarithm(b, z), [&](Value x) { return b.div(x, std::log(kBase)); });
}

Parts logistic(Builder& b, const Parts& z) {
  const Parts t = hyperbolic_tangent(b, each_part(z, [&](Value x) { return b.mul(x, 0.5); }));
  return {b.mul(b.add(t.real, 1), 0.5), b.mul(t.imaginary, 0.5)};
}

constexpr std::pair<std::string_view, Parts (*)(Builder&, const Parts&)> kFunctions[] = {
    {"_conj_physical", conjugate},
    {"conj_physical", conjugate},
    {"cos", cosine},
    {"cosh", unit_wave<kCosh, kCos, kSinh, kSin>},
    {"exp", exponential},
    {"log", logarithm},
    {"log10", logarithm_to<10>},
    {"log2", logarithm_to<2>},
    {"reciprocal", reciprocal},
    {"rsqrt", reciprocal_root},
    {"sgn", direction},
    {"sigmoid", logistic},
    {"sin", unit_wave<kSin, kCosh, kCos, kSinh>},
    {"sinh", unit_wave<kSinh, kCos, kCosh, kSin>},
    {"sqrt", root},
    {"square", square},
    {"tan", tangent},
    {"tanh", hyperbolic_tangent},
};

template <Value (*kTest)(Builder&, Value), Op kCombiner>
Value test_parts(Builder& b, const Parts& z) {
  const Parts holds = each_part(z, [&](Value x) { return kTest(b, x); });
  return b.binary(kCombiner, holds.real, holds.imaginary);
}

Value is_real(Builder& b, const Parts& z) {
  return b.equal(z.imaginary, 0);
}

constexpr std::pair<std::string_view, Value (*)(Builder&, const Parts&)> kRealFunctions[] = {
    {"abs", magnitude},
    {"absolute", magnitude},
    {"angle", angle},
    {"isfinite", test_parts<ops::is_finite, kAnd>},
    {"isinf", test_parts<ops::is_inf, kOr>},
    {"isnan", test_parts<ops::is_nan, kOr>},
    {"isreal", is_real},
};

// Both in the type that their real parts promote to.
std::pair<Parts, Parts> operands(Call& c, Call::Key second) {
  const auto taking = [&](int part) {
    return c.with("self", part_of(c, c["self"], part)).with(second, part_of(c, c[second], part));
  };
  const Call reals = taking(0);
  const Call imaginaries = taking(1);
  const DType dtype = reals.common_type({"self", second});
  const auto operand = [&](Call::Key key) {
    return Parts{reals.operand(key, dtype),
                 is_complex(c[key]) ? imaginaries.operand(key, dtype) : Value{}};
  };
  return {operand("self"), operand(second)};
}

Parts power(Call& c) {
  Builder& b = c.b;
  const auto [base, exponent] = operands(c, "exponent");
  const double known = c["exponent"].constant().value_or(NAN);
  if (known == 1) return base;
  if (known == 2) return square(b, base);
  if (known == 3) return multiply(b, square(b, base), base);
  if (known == 0.5) return root(b, base);
  if (known == -1) return reciprocal(b, base);
  const Parts general = exponential(b, multiply(b, logarithm(b, base), exponent));
  // The logarithm of 0 would give NaN.
  const Value is_zero =
      b.binary(kAnd, b.equal(magnitude(b, base), 0), b.less_equal(0, exponent.real));
  const Value of_zero = b.cast(b.equal(exponent.real, 0), general.real.dtype());
  return {b.select(is_zero, of_zero, general.real), b.select(is_zero, 0, general.imaginary)};
}

Value are_equal(Call& c) {
  const auto [x, y] = operands(c, "other");
  const Value reals = c.b.equal(x.real, y.real);
  const Value own = completed(c.b, x).imaginary;
  return c.b.binary(kAnd, reals, c.b.equal(own, completed(c.b, y).imaginary));
}

}  // namespace

std::optional<Object> lower_complex_function(std::string_view name, Call& c) {
  const auto self = [&] { return parts_of(c, c["self"]); };
  for (const auto& [known, function] : kFunctions) {
    if (name == known) return joined(c, function(c.b, self()));
  }
  for (const auto& [known, function] : kRealFunctions) {
    if (name == known) return function(c.b, self());
  }
  if (name == "pow") return joined(c, power(c));
  if (name == "eq") return are_equal(c);
  if (name == "ne" || name == "not_equal") return c.b.unary(kNot, are_equal(c));
  const bool divides = name == "div" || name == "divide" || name == "true_divide";
  if (!divides && name != "mul" && name != "multiply") return std::nullopt;
  if (c.has("rounding_mode")) throw InputError("complex quotients cannot be rounded");
  const auto [x, y] = operands(c, "other");
  return joined(c, (divides ? divide : multiply)(c.b, x, y));
}

}  // namespace graphc::fx
