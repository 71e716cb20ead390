// Fourier transforms, and their windows and filters.
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/axis_list.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/fourier.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

constexpr Range kPositive = {1, kUnbounded};

Value dft(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int rank = x.rank();
  const Size given =
      n.optional(2) ? n.size(2, {-rank, rank - 2}) : n.integer("axis", n.opset() < 20 ? 1 : -2);
  const AxisList axis(b, {given}, rank);
  b.require(1 - axis.contains(rank - 1), "the last axis holds the complex parts, not the signal");
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const Shape parts = around_axis(b, shape, mod(given, rank));

  ops::FourierTransform transform{parts[1], n.flag("inverse"), n.flag("onesided")};
  if (transform.gives_reals()) transform.length = 2 * (parts[1] - 1);
  if (n.optional(1)) transform.length = n.size(1, kPositive);
  b.require(is_less(0, transform.length), "the transform's length must be positive");
  transform.length = max(transform.length, 1);
  const Value signals = ops::reinterpret(b, x, ops::joined(parts, {x.size(-1)}));
  const Value result =
      b.move_axis(ops::fourier_transform(b, b.move_axis(signals, 1, 2), transform), 2, 1);
  for (int i = 0; i + 1 < rank; ++i) shape[i] = select(axis.contains(i), result.size(1), shape[i]);
  if (!axis.fixed()) shape = as_symbols(b, shape);
  return ops::reinterpret(b, result, ops::joined(shape, {result.size(-1)}));
}

Value stft(Builder& b, const Call& n) {
  // PyTorch's exporter leaves out the axis of complex parts.
  const Value x = n.input(0).rank() == 2 ? b.unsqueeze(n.input(0), 2) : n.input(0);
  ops::expect_rank(x, 3, "the signal");
  const Size step = n.size(1, kPositive);
  const Value window = n.optional(2);
  Size length = window ? window.size(0) : x.size(1);
  if (n.optional(3)) {
    const Size given = n.size(3, kPositive);
    if (window) b.unify(length, given, "the lengths of the window and of a frame");
    if (!window) length = given;
  }
  return ops::short_time_transform(b, x, window, step, {length, false, n.flag("onesided", true)});
}

// The sum of coefficients[k] * cos(2 pi k i / period).
Value cosine_window(Builder& b, const Call& n, const std::vector<double>& coefficients) {
  const Size size = n.size(0, kNotNegative);
  const Size period = max(n.flag("periodic", true) ? size : size - 1, 1);
  const DType dtype = n.dtype("output_datatype", DType::kF32);
  const DType real = dtype == DType::kF64 ? dtype : DType::kF32;
  Value window = b.fill(real, coefficients[0]);
  for (int k = 1; k < std::ssize(coefficients); ++k) {
    const auto quarters = [&](const Shape& at) { return 4 * k * at[0]; };
    window = b.add(
        window, b.mul(ops::cosine_of_quarters(b, {size}, quarters, period, real), coefficients[k]));
  }
  return b.cast(window, dtype);
}

Value hann_window(Builder& b, const Call& n) {
  return cosine_window(b, n, {0.5, -0.5});
}

Value hamming_window(Builder& b, const Call& n) {
  if (n.opset() < 29) return cosine_window(b, n, {25.0 / 46, -21.0 / 46});
  return cosine_window(b, n, {n.real("alpha", 0.54), -n.real("beta", 0.46)});
}

Value blackman_window(Builder& b, const Call& n) {
  return cosine_window(b, n, {0.42, -0.5, 0.08});
}

// Triangles between bins that are evenly spaced in log(1 + hertz / 700).
Value mel_weight_matrix(Builder& b, const Call& n) {
  const Size filters = n.size(0, kNotNegative);
  const Size length = n.size(1, kNotNegative);
  const auto number = [&](size_t i) { return b.cast(b.reshape(n.input(i), {}), DType::kF64); };
  const auto mel = [&](size_t i) { return b.unary(Op::kLog1p, b.div(number(i), 700)); };
  const Value lowest = mel(3);
  const Value step = b.div(b.sub(mel(4), lowest), filters + 2);
  const Value mels = b.add(lowest, b.mul(b.iota({filters + 2}, 0, DType::kF64), step));
  const Value hertz = b.mul(b.unary(Op::kExpm1, mels), 700);
  const Value scaled = b.mul(hertz, length + 1);
  const Value edges = b.unary(Op::kFloor, b.div(scaled, number(2)));

  const Value bins = b.iota({floor_div(length, 2) + 1, 1}, 0, DType::kF64);
  const Value centre = b.narrow(edges, 0, 1, filters);
  const Value left = b.narrow(edges, 0, 0, filters);
  const Value foot = b.select(b.less(bins, centre), left, b.narrow(edges, 0, 2, filters));
  const Value distance = b.unary(Op::kAbs, b.sub(bins, centre));
  const Value slope = b.div(distance, b.max(b.unary(Op::kAbs, b.sub(foot, centre)), 1));
  return b.cast(ops::relu(b, b.sub(1, slope)), n.dtype("output_datatype", DType::kF32));
}

constexpr Operator kSignalOperators[] = {
    {"BlackmanWindow", 17, blackman_window},    {"DFT", 17, dft},
    {"HammingWindow", 17, hamming_window},      {"HannWindow", 17, hann_window},
    {"MelWeightMatrix", 17, mel_weight_matrix}, {"STFT", 17, stft},
};

}  // namespace

Operators signal_operators() {
  return kSignalOperators;
}

}  // namespace graphc::onnx
