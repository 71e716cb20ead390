// The quantized operators that ONNX Runtime's tools write.
#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantization.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

Value scalar(Builder& b, Value x) {
  return x ? b.reshape(x, {}) : x;
}

// Input i, whose scale and zero point follow it.
Value real_input(Builder& b, const Call& n, size_t i) {
  const Value scale = scalar(b, n.input(i + 1));
  return ops::dequantize(b, n.input(i), scale, scalar(b, n.optional(i + 2)));
}

// Input i is the output's scale, and its zero point follows.
Value quantized_output(Builder& b, const Call& n, Value x, size_t i, DType dtype) {
  const Value scale = scalar(b, n.input(i));
  return ops::quantize(b, x, scale, scalar(b, n.optional(i + 1)), dtype);
}

template <Value (*kFunction)(Builder&, const Call&, Value)>
Value qlinear_unary(Builder& b, const Call& n) {
  const bool channels_last = n.flag("channels_last");
  const Value x = real_input(b, n, 0);
  Value result = kFunction(b, n, channels_last ? ops::channels_first(b, x) : x);
  if (channels_last) result = ops::channels_last(b, result);
  return quantized_output(b, n, result, 3, n.input(0).dtype());
}

Value sigmoid(Builder& b, const Call&, Value x) {
  return b.unary(Op::kSigmoid, x);
}

Value leaky_relu(Builder& b, const Call& n, Value x) {
  return ops::leaky_relu(b, x, n.real("alpha", 0.01));
}

Value softmax(Builder& b, const Call& n, Value x) {
  return lower_softmax(b, n, x, n.integer("opset"), ops::softmax);
}

Value global_average_pool(Builder& b, const Call&, Value x) {
  return ops::mean(b, x, ops::axes_from(2, x.rank()), true);
}

template <Op kOp>
Value qlinear_binary(Builder& b, const Call& n) {
  const Value left = real_input(b, n, 0);
  return quantized_output(b, n, b.binary(kOp, left, real_input(b, n, 3)), 6, n.input(0).dtype());
}

Value qlinear_concat(Builder& b, const Call& n) {
  std::vector<Value> pieces = {real_input(b, n, 2)};
  for (size_t i = 5; i < n.input_count(); i += 3) pieces.push_back(real_input(b, n, i));
  const Value joined = b.concat(pieces, n.axis("axis", 1, pieces[0].rank()));
  return quantized_output(b, n, joined, 0, n.input(2).dtype());
}

Value qgemm(Builder& b, const Call& n) {
  const auto operand = [&](size_t i, std::string_view transposed) {
    return n.flag(transposed) ? ops::transpose_matrices(b, n.input(i)) : n.input(i);
  };
  const Value left = operand(0, "transA");
  Value sums = integer_matmul(b, left, n.optional(2), operand(3, "transB"), n.optional(5));
  if (n.optional(6)) sums = b.add(sums, n.input(6));
  const Value scale = ops::scaled(b, b.mul(n.input(1), n.input(4)), n.real("alpha", 1));
  if (!n.optional(7)) return ops::dequantize(b, sums, scale, {});
  return requantize(b, sums, scale, n.input(7), n.input(8));
}

Value scaled_sums(Builder& b, Value sums, Value scale, Value bias) {
  const Value result = ops::dequantize(b, sums, scale, {});
  return bias ? b.add(result, bias) : result;
}

Value matmul_integer_to_float(Builder& b, const Call& n) {
  const Value sums = integer_matmul(b, n.input(0), n.optional(4), n.input(1), n.optional(5));
  return scaled_sums(b, sums, b.mul(n.input(2), n.input(3)), n.optional(6));
}

Value dynamic_quantize_matmul(Builder& b, const Call& n) {
  const Value result = dynamic_matmul(b, n.input(0), n.input(1), n.input(2), n.optional(3));
  return n.optional(4) ? b.add(result, n.input(4)) : result;
}

// Packed bytes as the fields of `shape`. Each row starts on a new byte.
Value unpacked(Builder& b, Value packed, Shape shape, int bits) {
  const Size fields = shape.back();
  shape.back() = ceil_div(fields * bits, 8);
  return b.narrow(ops::unpack_bits(b, b.reshape(packed, shape), bits, false), -1, 0, fields);
}

int bits_of(const Call& n) {
  const int64_t bits = n.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw InputError("bits must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

Value matmul_n_bits(Builder& b, const Call& n) {
  n.refuse_flag("weight_prepacked");
  const int bits = bits_of(n);
  const attr::Dequantize blocked{n.integer("block_size"), n.optional(3) ? 0 : 1 << (bits - 1),
                                 n.integer("accuracy_level", 0) == 4};
  if (blocked.block < 1) throw InputError("block_size must be positive");
  if (!is_float(n.input(2).dtype())) throw InputError("the scales must be floats");
  const Size depth = n.integer("K");
  const Shape blocks = {n.integer("N"), ceil_div(depth, blocked.block)};
  const Value levels = unpacked(b, n.input(1), {blocks[0], blocks[1] * blocked.block}, bits);
  std::vector<Value> parts = {b.narrow(levels, 1, 0, depth), b.reshape(n.input(2), blocks)};
  if (const Value zero = n.optional(3)) {
    parts.push_back(is_float(zero.dtype()) ? b.reshape(zero, blocks)
                                           : unpacked(b, zero, blocks, bits));
  }
  for (Value& part : parts) part = ops::transpose_matrices(b, part);
  Value weight;
  if (const Value groups = n.optional(4)) {
    const auto by_row = [&](Value part) { return b.take(part, b.slice(groups, 0, 0, depth), 0); };
    const Value zero = parts.size() > 2 ? by_row(parts[2]) : b.fill(DType::kU8, blocked.zero);
    weight = ops::dequantize(b, parts[0], by_row(parts[1]), zero);
  } else {
    const Type type{parts[1].dtype(), parts[0].shape()};
    weight = b.append(Op::kDequantize, parts, {type}, blocked).value();
  }
  return ops::gemm(b, n.input(0), weight, n.optional(5));
}

// Only the gathered rows are dequantized.
Value gather_block_quantized(Builder& b, const Call& n) {
  Value levels = n.input(0);
  const Value scales = n.input(2);
  Value zero = n.optional(3);
  // A u8 table packs its last axis, and its default zero point is the middle of the range.
  const bool packed = !n.input_type(0).is_narrow();
  if (packed) {
    levels = ops::unpack_bits(b, levels, bits_of(n), false);
    zero = zero ? unpacked(b, zero, scales.shape(), bits_of(n))
                : b.fill(DType::kU8, 1 << (bits_of(n) - 1), scales.shape());
  } else {
    n.ignore({"bits"});  // the type has them
  }
  const auto gathered = [&](Value table) {
    return b.take(b.broadcast_to(table, levels.shape()), n.input(1),
                  n.axis("gather_axis", 0, levels.rank()));
  };
  const auto parameter = [&](Value given) {
    const int axis = n.axis("quantize_axis", 1, levels.rank());
    const int64_t block = n.integer("block_size", 128);
    return given ? gathered(ops::spread_parameter(b, given, levels.shape(), axis, block)) : given;
  };
  const Value rows = gathered(levels);
  const Value scale = parameter(scales);
  return ops::dequantize(b, rows, scale, parameter(zero));
}

constexpr Operator kQuantizedOperators[] = {
    {"com.microsoft.DequantizeLinear", 1, lower_dequantize},
    {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
    {"com.microsoft.GatherBlockQuantized", 1, gather_block_quantized},
    {"com.microsoft.MatMulIntegerToFloat", 1, matmul_integer_to_float},
    {"com.microsoft.MatMulNBits", 1, matmul_n_bits, "2, 4 or 8 bits"},
    {"com.microsoft.QGemm", 1, qgemm},
    {"com.microsoft.QLinearAdd", 1, qlinear_binary<Op::kAdd>},
    {"com.microsoft.QLinearAveragePool", 1, qlinear_unary<lower_average_pool>},
    {"com.microsoft.QLinearConcat", 1, qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, qlinear_unary<global_average_pool>},
    {"com.microsoft.QLinearLeakyRelu", 1, qlinear_unary<leaky_relu>},
    {"com.microsoft.QLinearMul", 1, qlinear_binary<Op::kMul>},
    {"com.microsoft.QLinearSigmoid", 1, qlinear_unary<sigmoid>},
    {"com.microsoft.QLinearSoftmax", 1, qlinear_unary<softmax>},
    {"com.microsoft.QuantizeLinear", 1, lower_quantize},
};

}  // namespace

Operators microsoft_quantized_operators() {
  return kQuantizedOperators;
}

}  // namespace graphc::onnx
