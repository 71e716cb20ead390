#include "ir/ops/quantization.h"

#include <cmath>
#include <limits>

#include "core/support/error.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"

namespace graphc::ops {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct FloatLayout {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  float largest;
};

FloatLayout layout_of(SmallFloat format) {
  switch (format) {
    case SmallFloat::kE4M3FN: return {4, 3, 7, 448};
    case SmallFloat::kE4M3FNUZ: return {4, 3, 8, 240};
    case SmallFloat::kE5M2: return {5, 2, 15, 57344};
    case SmallFloat::kE5M2FNUZ: return {5, 2, 16, 57344};
    case SmallFloat::kE8M0: return {8, 0, 127, 0x1p127f};
    default: return {2, 1, 1, 6};
  }
}

bool has_one_zero(SmallFloat format) {
  return format == SmallFloat::kE4M3FNUZ || format == SmallFloat::kE5M2FNUZ;
}

float decode(int code, SmallFloat format) {
  const FloatLayout layout = layout_of(format);
  if (format == SmallFloat::kE8M0) return code == 255 ? kNaN : std::ldexp(1.0f, code - layout.bias);
  if (has_one_zero(format) && code == 0x80) return kNaN;
  const int mantissa = code & ((1 << layout.mantissa_bits) - 1);
  const int exponent = (code >> layout.mantissa_bits) & ((1 << layout.exponent_bits) - 1);
  const int significand = exponent == 0 ? 2 * mantissa : mantissa + (1 << layout.mantissa_bits);
  float magnitude =
      std::ldexp(static_cast<float>(significand), exponent - layout.bias - layout.mantissa_bits);
  if (magnitude > layout.largest) {
    magnitude = format == SmallFloat::kE5M2 && mantissa == 0 ? kInfinity : kNaN;
  }
  return (code >> (layout.mantissa_bits + layout.exponent_bits)) & 1 ? -magnitude : magnitude;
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

Value dequantize(Builder& b, Value x, Value scale, Value zero_point) {
  const DType real = widened(scale.dtype());
  Value centred = b.cast(x, real);
  if (zero_point) centred = b.sub(centred, b.cast(zero_point, real));
  return b.cast(b.mul(centred, widen(b, scale)), scale.dtype());
}

Value quantize(Builder& b, Value x, Value scale, Value zero_point, DType dtype,
               std::optional<Range> range) {
  const Value steps = widen(b, b.div(b.cast(x, scale.dtype()), scale));
  // A float holds the bounds of the narrower types only.
  Value level = b.unary(Op::kRound, byte_width(dtype) > 2 ? b.cast(steps, DType::kF64) : steps);
  if (zero_point) level = b.add(level, b.cast(zero_point, level.dtype()));
  if (!range) range = Range{Scalar::lowest(dtype).as_int(), Scalar::highest(dtype).as_int()};
  return b.cast(clip(b, level, range->min, range->max), dtype);
}

Value unpack_bits(Builder& b, Value packed, int bits, bool is_signed) {
  if (bits != 2 && bits != 4 && bits != 8) {
    throw InputError("fields of {} bits are not supported; use 2, 4 or 8", bits);
  }
  Value bytes = is_signed ? b.bitcast(packed, DType::kI8) : packed;
  if (bits == 8) return bytes;
  const int fields = 8 / bits;
  bytes = repeat_interleave(b, bytes, -1, fields);
  // Moving a field to the top and back down extends its sign.
  const auto to_top = [&](const Shape& at) { return 8 - bits - mod(at.back(), fields) * bits; };
  const Value shifts = b.index_tensor(bytes.shape(), to_top, bytes.dtype());
  return b.binary(Op::kShiftRight, b.binary(Op::kShiftLeft, bytes, shifts), 8 - bits);
}

Value decode_small_float(Builder& b, Value codes, SmallFloat format) {
  std::vector<float> table(256);
  for (int code = 0; code < 256; ++code) table[code] = decode(code, format);
  return b.take(b.constant(Tensor::from_vector(DType::kF32, {256}, table), "decoded"), codes, 0);
}

Value round_to_small_float(Builder& b, Value x, SmallFloat format, bool saturate) {
  if (format == SmallFloat::kE8M0) throw InputError("float8e8m0 is supported only as a weight");
  const FloatLayout layout = layout_of(format);
  const double largest = layout.largest;
  saturate = saturate || format == SmallFloat::kE2M1;
  x = b.cast(x, DType::kF32);
  x = saturate ? clip(b, x, -largest, largest) : clip(b, x, -2 * largest, 2 * largest);
  const Value exponent_field = b.binary(Op::kAnd, b.bitcast(x, DType::kI32), 0x7f800000);
  const Value binade =
      b.max(b.bitcast(exponent_field, DType::kF32), std::ldexp(1.0, 1 - layout.bias));
  const Value spacing = b.mul(binade, std::ldexp(1.0, -layout.mantissa_bits));
  const Value rounded = b.mul(b.unary(Op::kRound, b.div(x, spacing)), spacing);
  if (saturate) return rounded;
  const Value overflow = b.mul(rounded, double{format == SmallFloat::kE5M2 ? kInfinity : kNaN});
  return b.select(b.less(largest, b.unary(Op::kAbs, rounded)), overflow, rounded);
}

}  // namespace graphc::ops
