#include "ir/ops/quantization.h"

#include <cmath>
#include <limits>

#include "core/support/error.h"
#include "ir/casts.h"
#include "ir/encoding.h"
#include "ir/eval/evaluator.h"
#include "ir/index_map.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"
#include "ir/ops/reductions.h"

namespace graphc::ops {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

// The codes of f32 numbers that an 8-bit format with two zeros holds exactly.
Value codes_of(Builder& b, Value x, const FloatFields& fields) {
  const Value magnitude = b.unary(Op::kAbs, x);
  const auto bits = [&](Value real) { return b.bitcast(real, DType::kI32); };
  const Value normal = b.sub(b.binary(Op::kShiftRight, bits(magnitude), 23 - fields.mantissa_bits),
                             (127 - fields.bias) << fields.mantissa_bits);
  // Adding this leaves a count of the smallest steps in the lowest bits.
  const double anchor = std::ldexp(1.0, 24 - fields.bias - fields.mantissa_bits);
  const Value subnormal = bits(b.add(magnitude, anchor));
  const int infinite = fields.specials == FloatFields::Specials::kAsInIeee ? 0x7c : 0x7f;
  Value code = b.select(b.less(magnitude, std::ldexp(1.0, 1 - fields.bias)), subnormal,
                        b.min(normal, infinite));
  code = b.select(b.equal(x, x), code, 0x7f);
  const Value sign = b.binary(Op::kAnd, b.binary(Op::kShiftRight, bits(x), 24), 0x80);
  return b.cast(b.binary(Op::kOr, code, sign), DType::kU8);
}

}  // namespace

Value spread_parameter(Builder& b, Value parameter, const Shape& shape, int axis,
                       int64_t block_size) {
  if (parameter.type().element_count() == Size(1)) return b.reshape(parameter, {});
  const int rank = static_cast<int>(shape.size());
  axis = normalize_axis(axis, rank);
  if (block_size <= 0) return along_axis(b, b.reshape(parameter, {shape[axis]}), axis, rank);
  Shape blocks = shape;
  blocks[axis] = ceil_div(shape[axis], block_size);
  const Value repeated = repeat_interleave(b, b.reshape(parameter, blocks), axis, block_size);
  return b.narrow(repeated, axis, 0, shape[axis]);
}

Value centred(Builder& b, Value x, Value zero_point, DType dtype) {
  // The builder would fold a small weight, and no pass could then tell that it was quantized.
  const bool is_weight = is_byte(x.dtype()) && x.rank() >= 2 && x.is(Op::kConstant);
  x = is_weight ? b.append(Op::kCast, {x}, {{dtype, x.shape()}}).value() : b.cast(x, dtype);
  return zero_point ? b.sub(x, b.cast(zero_point, dtype)) : x;
}

Value dequantize(Builder& b, Value x, Value scale, Value zero_point) {
  const Value steps = centred(b, x, zero_point, widened(scale.dtype()));
  return b.cast(b.mul(steps, widen(b, scale)), scale.dtype());
}

Value round_to_levels(Builder& b, Value steps, Value zero_point, DType dtype,
                      std::optional<Range> range) {
  const Range whole{Scalar::lowest(dtype).as_int(), Scalar::highest(dtype).as_int()};
  if (!zero_point) zero_point = b.fill(dtype, 0);
  // A float holds the bounds of the narrower types only.
  if (byte_width(dtype) > 2) {
    const Value rounded = b.unary(Op::kRound, b.cast(steps, DType::kF64));
    const Value level = b.add(rounded, b.cast(zero_point, DType::kF64));
    return b.cast(clip(b, level, range.value_or(whole).min, range.value_or(whole).max), dtype);
  }
  steps = b.cast(steps.dtype() == DType::kF64 ? b.unary(Op::kRound, steps) : steps, DType::kF32);
  const auto in_steps = [&](int64_t level) {
    return b.sub(level, b.cast(zero_point, DType::kF32));
  };
  if (range && range->min > whole.min) steps = b.max(steps, in_steps(range->min));
  if (range && range->max < whole.max) steps = b.min(steps, in_steps(range->max));
  return b.quantize(steps, b.cast(zero_point, dtype));
}

Value quantize(Builder& b, Value x, Value scale, Value zero_point, DType dtype,
               std::optional<Range> range) {
  return round_to_levels(b, b.div(b.cast(x, scale.dtype()), scale), zero_point, dtype, range);
}

std::pair<Value, Value> range_with_zero(Builder& b, Value x) {
  const std::vector<int> all = axes_from(0, x.rank());
  const Value lowest = b.min(b.reduce(Op::kMin, x, all), 0);
  return {lowest, b.max(b.reduce(Op::kMax, x, all), 0)};
}

Value unpack(Builder& b, Value codes, Format format, const Shape& shape) {
  const DType dtype = info(format).levels;
  if (product(shape) == 0) return b.fill(dtype, 0, shape);
  // Readers that see one table in several shapes then share one node.
  const bool is_flat = bits_of(format) < 8;
  if (is_flat && is_reshape(*codes.node)) codes = codes.node->operands[0];
  const Type type{dtype, is_flat ? Shape{product(shape)} : shape};
  const Value levels = b.append(Op::kUnpack, {codes}, {type}, attr::Unpack{format}).value();
  // Zero points and the like are worth knowing. Weights stay as they are.
  if (const std::optional<Tensor> known = shape.size() < 2 ? b.known_tensor(codes) : std::nullopt) {
    SizeBindings none;
    return b.reshape(b.constant(evaluate(*levels.node, {&*known, 1}, none)[0]), shape);
  }
  return b.reshape(levels, shape);
}

Value unpack_bits(Builder& b, Value packed, int bits, bool is_signed) {
  if (bits != 2 && bits != 4 && bits != 8) {
    throw InputError("fields of {} bits are not supported; use 2, 4 or 8", bits);
  }
  if (bits == 8) return is_signed ? b.bitcast(packed, DType::kI8) : packed;
  if (packed.dtype() != DType::kU8 || packed.rank() == 0) {
    throw InputError("packed fields need an axis of bytes, but got {}", packed.type().to_string());
  }
  Shape shape = packed.shape();
  shape.back() *= 8 / bits;
  return unpack(b, packed, *parse_format(fmt::format("{}{}", is_signed ? 'i' : 'u', bits)), shape);
}

Value round_to_small_float(Builder& b, Value x, Format format, bool saturate) {
  if (format == Format::kE8M0) throw InputError("float8e8m0 is supported only as a weight");
  const FloatFields fields = *info(format).small_float;
  const double largest = fields.largest;
  saturate = saturate || format == Format::kE2M1;
  x = b.cast(x, DType::kF32);
  x = saturate ? clip(b, x, -largest, largest) : clip(b, x, -2 * largest, 2 * largest);
  const Value exponent_field = b.binary(Op::kAnd, b.bitcast(x, DType::kI32), 0x7f800000);
  const Value binade =
      b.max(b.bitcast(exponent_field, DType::kF32), std::ldexp(1.0, 1 - fields.bias));
  const Value spacing = b.mul(binade, std::ldexp(1.0, -fields.mantissa_bits));
  Value rounded = b.mul(b.unary(Op::kRound, b.div(x, spacing)), spacing);
  if (!saturate) {
    const Value overflow = b.mul(rounded, double{format == Format::kE5M2 ? kFloatInfinity : kNaN});
    rounded = b.select(b.less(largest, b.unary(Op::kAbs, rounded)), overflow, rounded);
  }
  // Tensor cores multiply these two, so they go to memory as bytes.
  if (format != Format::kE4M3FN && format != Format::kE5M2) return rounded;
  return unpack(b, codes_of(b, rounded, fields), format, x.shape());
}

}  // namespace graphc::ops
