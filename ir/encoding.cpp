#include "ir/encoding.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ir/index_map.h"

namespace graphc {
namespace {

using Specials = FloatFields::Specials;

constexpr FormatInfo small_float(std::string_view name, int bits, FloatFields fields) {
  return {name, bits, DType::kU8, DType::kF32, fields};
}

// In the order of Format.
constexpr std::array kFormats = {
    FormatInfo{"i2", 2, DType::kU8, DType::kI8},
    FormatInfo{"u2", 2, DType::kU8, DType::kU8},
    FormatInfo{"i4", 4, DType::kU8, DType::kI8},
    FormatInfo{"u4", 4, DType::kU8, DType::kU8},
    FormatInfo{"i8", 8, DType::kI8, DType::kI8},
    FormatInfo{"u8", 8, DType::kU8, DType::kU8},
    small_float("e2m1", 4, {2, 1, 1, 6, Specials::kNone}),
    small_float("e4m3fn", 8, {4, 3, 7, 448, Specials::kTopIsNan}),
    small_float("e4m3fnuz", 8, {4, 3, 8, 240, Specials::kMinusZeroIsNan}),
    small_float("e5m2", 8, {5, 2, 15, 57344, Specials::kAsInIeee}),
    small_float("e5m2fnuz", 8, {5, 2, 16, 57344, Specials::kMinusZeroIsNan}),
    small_float("e8m0", 8, {8, 0, 127, 0x1p127f, Specials::kTopIsNan}),
    FormatInfo{"f16", 16, DType::kF16, DType::kF16},
    FormatInfo{"bf16", 16, DType::kBF16, DType::kBF16},
    FormatInfo{"f32", 32, DType::kF32, DType::kF32},
};
static_assert(kFormats.size() == static_cast<size_t>(Format::kF32) + 1);

// The next larger unit of the digit's axis, or 0.
int64_t unit_above(const Layout& layout, Digit digit) {
  int64_t above = 0;
  for (const Digit other : layout) {
    if (other.axis != digit.axis || other.unit <= digit.unit) continue;
    above = above == 0 ? other.unit : std::min(above, other.unit);
  }
  return above;
}

size_t axis_in(const Shape& shape, Digit::Axis axis) {
  return shape.size() - (axis == Digit::kDepth ? 2 : 1);
}

std::optional<StoredMatrix> stored_matrix(Value value) {
  if (!value.is(Op::kUnpack)) return std::nullopt;
  const auto& unpack = value.node->get<attr::Unpack>();
  if (unpack.layout.empty()) return std::nullopt;
  return StoredMatrix{value.node->operands[0], unpack.format, unpack.layout};
}

}  // namespace

const FormatInfo& info(Format format) {
  return kFormats[static_cast<size_t>(format)];
}

std::optional<Format> parse_format(std::string_view name) {
  for (size_t row = 0; row < kFormats.size(); ++row) {
    if (kFormats[row].name == name) return static_cast<Format>(row);
  }
  return std::nullopt;
}

std::optional<Format> format_of(DType dtype) {
  return parse_format(to_string(dtype));
}

float small_float_value(int code, Format format) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  const FloatFields fields = *info(format).small_float;
  if (format == Format::kE8M0) return code == 255 ? kNaN : std::ldexp(1.0f, code - fields.bias);
  if (fields.specials == Specials::kMinusZeroIsNan && code == 0x80) return kNaN;
  const int mantissa = code & ((1 << fields.mantissa_bits) - 1);
  const int exponent = (code >> fields.mantissa_bits) & ((1 << fields.exponent_bits) - 1);
  const int significand = exponent == 0 ? 2 * mantissa : mantissa + (1 << fields.mantissa_bits);
  float magnitude =
      std::ldexp(static_cast<float>(significand), exponent - fields.bias - fields.mantissa_bits);
  if (magnitude > fields.largest) {
    const bool is_infinite = fields.specials == Specials::kAsInIeee && mantissa == 0;
    magnitude = is_infinite ? std::numeric_limits<float>::infinity() : kNaN;
  }
  return (code >> (fields.mantissa_bits + fields.exponent_bits)) & 1 ? -magnitude : magnitude;
}

std::string to_string(const Layout& layout) {
  std::string text;
  for (const Digit digit : layout) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ", digit.axis == Digit::kDepth ? 'k' : 'n',
                        digit.unit);
  }
  return '[' + text + ']';
}

bool is_valid(const Layout& layout) {
  const auto count = [&](Digit digit) { return std::count(layout.begin(), layout.end(), digit); };
  const auto fits = [&](Digit digit) {
    return digit.unit > 0 && count(digit) == 1 && unit_above(layout, digit) % digit.unit == 0;
  };
  return count(depth_digit(1)) == 1 && count(column_digit(1)) == 1 &&
         std::all_of(layout.begin(), layout.end(), fits);
}

Shape padded_shape(Shape shape, const Layout& layout) {
  for (const Digit digit : layout) {
    if (unit_above(layout, digit) != 0) continue;
    Size& size = shape[axis_in(shape, digit.axis)];
    size = ceil_div(size, digit.unit) * digit.unit;
  }
  return shape;
}

Size offset_along(Digit::Axis axis, Size coordinate, const Layout& layout, const Shape& shape) {
  Size offset = 0;
  for (const Digit digit : layout) {
    const int64_t above = unit_above(layout, digit);
    offset *= above == 0 ? ceil_div(shape[axis_in(shape, digit.axis)], digit.unit)
                         : Size(above / digit.unit);
    if (digit.axis != axis) continue;
    const Size units = floor_div(coordinate, digit.unit);
    offset += above == 0 ? units : mod(units, above / digit.unit);
  }
  return recombine(offset);
}

Size position_in(const Layout& layout, const Shape& shape, std::span<const Size> at) {
  if (layout.empty()) return linearize(at, shape);
  const size_t leading = shape.size() - 2;
  const Shape padded = padded_shape(shape, layout);
  const Size matrix = linearize(at.first(leading), Shape(shape.begin(), shape.end() - 2));
  return matrix * padded[leading] * padded.back() +
         offset_along(Digit::kDepth, at[leading], layout, shape) +
         offset_along(Digit::kColumns, at.back(), layout, shape);
}

bool unpacks_in_place(const Node& node) {
  if (node.op != Op::kUnpack) return false;
  const auto& unpack = node.get<attr::Unpack>();
  return unpack.layout.empty() && bits_of(unpack.format) >= 8 &&
         node.operands[0].shape() == node.type().shape;
}

std::optional<OperandEncoding> encoding_of(Value operand) {
  const bool is_scaled = operand.is(Op::kDequantize);
  const std::vector<Value>& parts = operand.node->operands;
  const Value unpacked = is_scaled ? parts[0] : operand;
  const std::optional<StoredMatrix> levels = stored_matrix(unpacked);
  if (!levels) return std::nullopt;
  OperandEncoding encoding{*levels};
  if (!is_scaled) return encoding;
  encoding.scales = stored_matrix(parts[1]);
  if (parts.size() > 2) encoding.zeros = stored_matrix(parts[2]);
  if (!encoding.scales || (parts.size() > 2 && !encoding.zeros)) return std::nullopt;
  const auto& dequantize = operand.node->get<attr::Dequantize>();
  encoding.block = dequantize.block;
  encoding.zero = dequantize.zero;
  encoding.allows_int8 = dequantize.allows_int8;
  return encoding;
}

}  // namespace graphc
