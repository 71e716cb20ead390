// Quantized models, both as quantize-dequantize pairs and as integer operators.
#include <bit>

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantization.h"

namespace graphc::onnx {
namespace {

// Input i of a quantize or dequantize node, ready to broadcast against the data.
Value parameter(Builder& b, const Call& n, size_t i, DType dtype) {
  if (!n.optional(i)) return {};
  return ops::spread_parameter(b, b.cast(n.input(i), dtype), n.input(0).shape(),
                               static_cast<int>(n.integer("axis", 1)), n.integer("block_size", 0));
}

Value centred(Builder& b, Value x, Value zero_point) {
  return ops::centred(b, x, zero_point, DType::kI32);
}

// A parameter of a product's left operand, of which there may be one for each row.
Value by_row(Builder& b, Value parameter) {
  if (!parameter || parameter.rank() != 1) return parameter;
  return parameter.size(0) == 1 ? b.squeeze(parameter, 0) : b.unsqueeze(parameter, 1);
}

Items dynamic_quantize_linear(Builder& b, const Call& n) {
  return dynamic_quantize(b, n.input(0));
}

Value matmul_integer(Builder& b, const Call& n) {
  return integer_matmul(b, n.input(0), n.optional(2), n.input(1), n.optional(3));
}

Value qlinear_matmul(Builder& b, const Call& n) {
  const Value sums = integer_matmul(b, n.input(0), n.input(2), n.input(3), n.input(5));
  const Value left_scale = ops::widen(b, by_row(b, n.input(1)));
  const Value scale = b.mul(left_scale, ops::widen(b, n.input(4)));
  return requantize(b, sums, scale, n.input(6), n.input(7));
}

// Centring comes before padding, so the padding stands for a real zero.
Value integer_conv(Builder& b, const Call& n, Value x, Value x_zero, Value weight,
                   Value weight_zero, Value bias) {
  if (x_zero) x_zero = b.reshape(x_zero, {});
  if (weight_zero) weight_zero = ops::spread_parameter(b, weight_zero, weight.shape(), 0);
  const Value input = centred(b, x, x_zero);
  return lower_conv(b, n, input, centred(b, weight, weight_zero), bias);
}

Value conv_integer(Builder& b, const Call& n) {
  return integer_conv(b, n, n.input(0), n.optional(2), n.input(1), n.optional(3), {});
}

Value qlinear_conv(Builder& b, const Call& n) {
  const Value sums =
      integer_conv(b, n, n.input(0), n.input(2), n.input(3), n.input(5), n.optional(8));
  const Value scale = ops::spread_parameter(b, b.mul(n.input(1), n.input(4)), sums.shape(), 1);
  return requantize(b, sums, scale, n.input(6), n.input(7));
}

// A way of writing a number as `count` digits, lowest first.
struct Digits {
  Size radix;
  int64_t count;

  Value places(Builder& b) const {
    Shape powers = {1};
    while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
    return b.size_vector(powers);
  }
  // Both work along the last axis.
  Value split(Builder& b, Value numbers) const {
    const Value shifted = b.div(b.unsqueeze(numbers, -1), places(b));
    return ops::flatten(b, b.binary(Op::kRem, shifted, radix), -2, -1);
  }
  Value join(Builder& b, Value digits, Size numbers) const {
    const Shape none(digits.rank(), 0);
    Shape spare = none;
    spare.back() = numbers * count - digits.size(-1);
    Shape shape = digits.shape();
    shape.back() = numbers;
    const Value padded = b.pad(digits, none, spare, Scalar::from_int(DType::kI64, 0));
    const Value groups = b.reshape(padded, ops::joined(shape, {count}));
    return b.reduce(Op::kAdd, b.mul(groups, places(b)), {-1});
  }
};

// Codes form groups, groups are written in bits, and bits fill words.
struct Packing {
  Digits group;
  Digits group_bits;
  Digits word_bits;

  Packing(const Call& n, DType word) : word_bits{2, 8 * byte_width(word)} {
    const int64_t bits = n.integer("bits", 0);
    const int64_t radix = bits >= 1 && bits <= 8 ? 1 << bits : n.integer("radix");
    group = {radix, n.integer("group_size", 1)};
    if (radix < 2 || group.count < 1 || group.count > 63 || word_bits.count > 32) {
      throw InputError("the radix, group size or word type is out of range");
    }
    const int64_t values = product(Shape(group.count, radix)).value();
    group_bits = {2, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)))};
  }

  Size groups(Size codes) const { return ceil_div(codes, group.count); }
  Size words(Size codes) const {
    return ceil_div(groups(codes) * group_bits.count, word_bits.count);
  }
};

Value pack(Builder& b, const Call& n) {
  const DType word = n.dtype("output_type", DType::kU8);
  const Packing packing(n, word);
  const int axis = n.axis("axis", -1, n.input(0).rank());
  const Value codes = b.cast(b.move_axis(n.input(0), axis, -1), DType::kI64);
  const Value groups = packing.group.join(b, codes, packing.groups(codes.size(-1)));
  const Value bits = packing.group_bits.split(b, groups);
  const Value words = packing.word_bits.join(b, bits, packing.words(codes.size(-1)));
  return b.move_axis(b.cast(words, word), -1, axis);
}

Value unpack(Builder& b, const Call& n) {
  const Packing packing(n, n.input(0).dtype());
  const int axis = n.axis("axis", -1, n.input(0).rank());
  const Value words = b.cast(b.move_axis(n.input(0), axis, -1), DType::kI64);
  const Size count = n.size(1, kNotNegative);
  b.unify(words.size(-1), packing.words(count), "the given and the needed number of words");
  const Value bits = packing.word_bits.split(b, words);
  const Value codes =
      packing.group.split(b, packing.group_bits.join(b, bits, packing.groups(count)));
  return b.move_axis(b.cast(b.narrow(codes, -1, 0, count), DType::kU8), -1, axis);
}

constexpr Operator kQuantizedOperators[] = {
    {"ConvInteger", 10, conv_integer},
    {"DequantizeLinear", 10, lower_dequantize},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
    {"MatMulInteger", 10, matmul_integer},
    {"Pack", 29, pack},
    {"QLinearConv", 10, qlinear_conv},
    {"QLinearMatMul", 10, qlinear_matmul},
    {"QuantizeLinear", 10, lower_quantize},
    {"Unpack", 29, unpack},
};

}  // namespace

Items lower_quantize(Builder& b, const Call& n) {
  const int64_t asked = n.integer("output_dtype", 0);
  const ElementType& unasked = n.optional(2) ? n.input_type(2) : element_type(DType::kU8);
  const ElementType& type = asked == 0 ? unasked : element_type(asked);
  const DType own = n.input(1).dtype();
  const Value scale = parameter(b, n, 1, n.dtype("precision", is_float(own) ? own : DType::kF32));
  const bool saturate = n.flag("saturate", true);  // integers always do
  if (type.is_small_float()) {
    n.ignore_input(2);  // the zero point only gives the type
    const Value steps = b.div(b.cast(n.input(0), scale.dtype()), scale);
    return {{convert(b, steps, type, saturate), type}};
  }
  const Value zero_point = parameter(b, n, 2, type.dtype);
  return {{ops::quantize(b, n.input(0), scale, zero_point, type.dtype, type.range()), type}};
}

Value lower_dequantize(Builder& b, const Call& n) {
  const DType dtype = n.dtype("output_dtype", n.input(1).dtype());
  const Value scale = parameter(b, n, 1, ops::widened(dtype));
  return b.cast(ops::dequantize(b, n.input(0), scale, parameter(b, n, 2, scale.dtype())), dtype);
}

Items dynamic_quantize(Builder& b, Value x) {
  const auto [lowest, highest] = ops::range_with_zero(b, x);
  const Value span = b.sub(highest, lowest);
  const Value scale = b.select(b.equal(span, 0), 1, b.div(span, 255));
  const Value zero_point = ops::quantize(b, b.unary(Op::kNeg, lowest), scale, {}, DType::kU8);
  return {ops::quantize(b, x, scale, zero_point, DType::kU8), scale, zero_point};
}

Value integer_matmul(Builder& b, Value left, Value left_zero, Value right, Value right_zero) {
  const Value rows = centred(b, left, by_row(b, left_zero));
  return b.matmul(rows, centred(b, right, right_zero));
}

Value dynamic_matmul(Builder& b, Value x, Value levels, Value scale, Value zero_point) {
  const Items left = dynamic_quantize(b, x);
  const Value sums = integer_matmul(b, left[0].tensor, left[2].tensor, levels, zero_point);
  return ops::dequantize(b, sums, b.mul(left[1].tensor, scale), {});
}

Value requantize(Builder& b, Value sums, Value scale, Value output_scale, Value output_zero) {
  const Value factor = b.div(scale, b.cast(b.reshape(output_scale, {}), scale.dtype()));
  const Value levels = b.mul(b.cast(sums, factor.dtype()), factor);
  const Value zero_point = b.reshape(output_zero, {});
  return ops::round_to_levels(b, levels, zero_point, zero_point.dtype());
}

Operators quantized_operators() {
  return kQuantizedOperators;
}

}  // namespace graphc::onnx
