#include "ir/ops/math.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace graphc::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Whether a truncated division must step down to be a floored one.
Value signs_differ(Builder& b, Value remainder, Value divisor) {
  const Value opposite = b.not_equal(b.less(remainder, 0), b.less(divisor, 0));
  return b.binary(Op::kAnd, b.not_equal(remainder, 0), opposite);
}

// Whether x is shape arithmetic that is known to be at least `bound`.
bool known_at_least(Builder& b, Value x, int64_t bound) {
  const auto sizes = is_integer(x.dtype()) ? b.known_sizes(x) : std::nullopt;
  if (!sizes) return false;
  for (const Size size : *sizes) {
    if (!provably_less_equal(bound, size)) return false;
  }
  return true;
}

bool truncation_floors(Builder& b, Value x, Value divisor) {
  return is_unsigned_integer(x.dtype()) ||
         (known_at_least(b, x, 0) && known_at_least(b, divisor, 0));
}

// Shape arithmetic, done on the sizes themselves where the divisor is positive.
std::optional<Value> on_sizes(Builder& b, Value x, Value divisor, Size (*divide)(Size, Size)) {
  if (x.dtype() != DType::kI64 || divisor.type().element_count() != 1 ||
      divisor.rank() > x.rank() || !known_at_least(b, divisor, 1)) {
    return std::nullopt;
  }
  std::optional<Shape> sizes = b.known_sizes(x);
  if (!sizes || constant_sizes(*sizes)) return std::nullopt;
  for (Size& size : *sizes) size = divide(size, b.known_sizes(divisor)->front());
  return b.reshape(b.size_vector(*sizes), x.shape());
}

}  // namespace

DType widened(DType dtype) {
  return is_half(dtype) ? DType::kF32 : dtype;
}

Value widen(Builder& b, Value x) {
  return b.cast(x, widened(x.dtype()));
}

Value add_all(Builder& b, const std::vector<Value>& terms) {
  Value sum = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) sum = b.add(sum, terms[i]);
  return sum;
}

Value scaled(Builder& b, Value x, double factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype())) return b.cast(b.mul(widen(b, x), factor), x.dtype());
  return b.cast(b.mul(b.cast(x, DType::kF64), factor), x.dtype());
}

Value square(Builder& b, Value x) {
  return b.mul(x, x);
}

Value reciprocal(Builder& b, Value x) {
  return b.div(1, x);
}

Value sign(Builder& b, Value x) {
  if (x.dtype() == DType::kBool) return x;
  if (is_unsigned_integer(x.dtype())) return b.min(x, 1);
  return b.select(b.less(0, x), 1, b.select(b.less(x, 0), -1, x));
}

Value is_nan(Builder& b, Value x) {
  return b.not_equal(x, x);
}

Value is_inf(Builder& b, Value x) {
  if (!is_float(x.dtype())) return b.fill(DType::kBool, 0, x.shape());
  return b.equal(b.unary(Op::kAbs, x), kInfinity);
}

Value is_finite(Builder& b, Value x) {
  if (!is_float(x.dtype())) return b.fill(DType::kBool, 1, x.shape());
  return b.less(b.unary(Op::kAbs, x), kInfinity);
}

Value clip(Builder& b, Value x, const std::optional<Operand>& low,
           const std::optional<Operand>& high) {
  if (low) x = b.max(x, *low);
  if (high) x = b.min(x, *high);
  return x;
}

Value floor_divide(Builder& b, Value x, Value divisor) {
  if (is_float(x.dtype())) {
    // Flooring a rounded quotient can be one too high, so divide an exact multiple instead.
    const Value wide = widen(b, x);
    const Value by = widen(b, divisor);
    const Value exact = b.unary(Op::kRound, b.div(b.sub(wide, python_mod(b, wide, by)), by));
    return b.cast(b.select(b.equal(by, 0), b.div(wide, by), exact), x.dtype());
  }
  if (const auto size = on_sizes(b, x, divisor, floor_div)) return *size;
  const Value quotient = b.div(x, divisor);
  if (truncation_floors(b, x, divisor)) return quotient;
  const Value step = signs_differ(b, b.binary(Op::kRem, x, divisor), divisor);
  return b.sub(quotient, b.cast(step, x.dtype()));
}

Value python_mod(Builder& b, Value x, Value divisor) {
  if (const auto size = on_sizes(b, x, divisor, mod)) return *size;
  const Value remainder = b.binary(Op::kRem, x, divisor);
  if (truncation_floors(b, x, divisor)) return remainder;
  return b.select(signs_differ(b, remainder, divisor), b.add(remainder, divisor), remainder);
}

Value power(Builder& b, Value base, Value exponent) {
  if (exponent.type().element_count() == Size(1)) {
    if (const auto known = b.known_tensor(exponent)) {
      const Shape shape = b.broadcast_shape(base.shape(), exponent.shape());
      return power(b, b.broadcast_to(base, shape), known->at(0).as_double());
    }
  }
  const bool needs_floats = !is_float(base.dtype()) && is_float(exponent.dtype());
  const DType dtype = needs_floats ? DType::kF64 : widened(base.dtype());
  return b.cast(b.binary(Op::kPow, b.cast(base, dtype), b.cast(exponent, dtype)), base.dtype());
}

Value power(Builder& b, Value base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return square(b, base);
  const bool needs_floats = !is_float(base.dtype()) && exponent != std::trunc(exponent);
  const Value x = b.cast(base, needs_floats ? DType::kF64 : widened(base.dtype()));
  const auto result = [&] {
    if (exponent == 3) return b.mul(square(b, x), x);
    if (exponent == 0.5) return b.unary(Op::kSqrt, x);
    if (exponent == -0.5) return b.unary(Op::kRsqrt, x);
    if (exponent == -1) return reciprocal(b, x);
    return b.binary(Op::kPow, x, b.fill(x.dtype(), exponent));
  };
  return b.cast(result(), base.dtype());
}

Value relu(Builder& b, Value x) {
  return b.max(x, 0);
}

Value leaky_relu(Builder& b, Value x, const Operand& slope) {
  return b.select(b.less(x, 0), b.mul(x, slope), x);
}

Value elu(Builder& b, Value x, double alpha, double scale, double input_scale) {
  const Value wide = widen(b, x);
  const Value negative = scaled(b, b.unary(Op::kExpm1, scaled(b, wide, input_scale)), alpha);
  return b.cast(scaled(b, b.select(b.less(0, wide), wide, negative), scale), x.dtype());
}

Value gelu(Builder& b, Value x, bool tanh_approximation) {
  const Value wide = widen(b, x);
  Value curve;
  if (tanh_approximation) {
    const double factor = std::sqrt(2 / std::numbers::pi);
    const Value slope = b.add(b.mul(square(b, wide), 0.044715 * factor), factor);
    curve = b.unary(Op::kTanh, b.mul(wide, slope));
  } else {
    curve = b.unary(Op::kErf, b.mul(wide, 1 / std::numbers::sqrt2));
  }
  const Value half = b.mul(wide, 0.5);
  return b.cast(b.mul(half, b.add(curve, 1)), x.dtype());
}

Value silu(Builder& b, Value x, double alpha) {
  const Value wide = widen(b, x);
  return b.cast(b.mul(wide, b.unary(Op::kSigmoid, scaled(b, wide, alpha))), x.dtype());
}

Value hard_sigmoid(Builder& b, Value x, double alpha, double beta) {
  return b.cast(clip(b, b.add(b.mul(widen(b, x), alpha), beta), 0, 1), x.dtype());
}

Value hard_swish(Builder& b, Value x) {
  const Value wide = widen(b, x);
  return b.cast(b.mul(wide, hard_sigmoid(b, wide)), x.dtype());
}

Value softplus(Builder& b, Value x, double beta, std::optional<double> threshold) {
  const Value wide = widen(b, x);
  const Value z = scaled(b, wide, beta);
  const Value decay = b.unary(Op::kExp, b.unary(Op::kNeg, b.unary(Op::kAbs, z)));
  const Value tail = b.unary(Op::kLog1p, decay);
  Value result = scaled(b, b.add(relu(b, z), tail), 1 / beta);
  if (threshold) result = b.select(b.less(*threshold, z), wide, result);
  return b.cast(result, x.dtype());
}

Value softsign(Builder& b, Value x) {
  const Value wide = widen(b, x);
  return b.cast(b.div(wide, b.add(b.unary(Op::kAbs, wide), 1)), x.dtype());
}

Value mish(Builder& b, Value x) {
  const Value wide = widen(b, x);
  return b.cast(b.mul(wide, b.unary(Op::kTanh, softplus(b, wide))), x.dtype());
}

Value log_sigmoid(Builder& b, Value x) {
  return softplus(b, x, -1);
}

}  // namespace graphc::ops
