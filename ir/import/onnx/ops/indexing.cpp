// Gathers, scatters, sorting, and operators whose result's size depends on the data.
#include "ir/ops/indexing.h"

#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"

namespace graphc::onnx {
namespace {

int data_axis(const Call& n, int fallback = 0) {
  return n.axis("axis", fallback, n.input(0).rank());
}

std::optional<Op> combiner_of(const Call& n) {
  return n.choice<std::optional<Op>>("reduction", {{"none", std::nullopt},
                                                   {"add", Op::kAdd},
                                                   {"mul", Op::kMul},
                                                   {"min", Op::kMin},
                                                   {"max", Op::kMax}});
}

// Without an axis, the operator works on the flattened input.
std::pair<Value, int> flat_or_along_axis(Builder& b, const Call& n) {
  if (n.has("axis")) return {n.input(0), data_axis(n)};
  return {ops::flatten(b, n.input(0), 0, -1), 0};
}

Value gather(Builder& b, const Call& n) {
  return b.take(n.input(0), n.input(1), data_axis(n));
}

Value gather_elements(Builder& b, const Call& n) {
  return ops::gather_elements(b, n.input(0), n.input(1), data_axis(n));
}

Value gather_nd(Builder& b, const Call& n) {
  return ops::gather_nd(b, n.input(0), n.input(1), n.axis("batch_dims", 0, n.input(0).rank()));
}

// `scatter` takes the data, the updates and the combiner.
template <typename Scatter>
Value reducing(Builder& b, const Call& n, const Scatter& scatter) {
  const Value data = n.input(0);
  const Value updates = n.input(2);
  if (n.text("reduction", "none") != "mean") return scatter(data, updates, combiner_of(n));
  const DType dtype = is_float(data.dtype()) ? ops::widened(data.dtype()) : DType::kI64;
  const Value wide = b.cast(data, dtype);
  const Value sums = scatter(wide, b.cast(updates, dtype), Op::kAdd);
  const Value ones = b.fill(dtype, 1, data.shape());
  const Value counts = scatter(ones, b.fill(dtype, 1, updates.shape()), Op::kAdd);
  const Value means = is_float(dtype) ? b.div(sums, counts) : ops::floor_divide(b, sums, counts);
  return b.cast(means, data.dtype());
}

Value scatter_elements(Builder& b, const Call& n) {
  return reducing(b, n, [&](Value data, Value updates, std::optional<Op> combiner) {
    return ops::scatter_elements(b, data, n.input(1), updates, data_axis(n), combiner);
  });
}

Value scatter_nd(Builder& b, const Call& n) {
  return reducing(b, n, [&](Value data, Value updates, std::optional<Op> combiner) {
    return ops::scatter_nd(b, data, n.input(1), updates, combiner);
  });
}

Value tensor_scatter(Builder& b, const Call& n) {
  const Value cache = n.input(0);
  const Value update = n.input(1);
  const int axis = data_axis(n, -2);
  Value positions = b.iota(update.shape(), axis);
  if (n.optional(2)) positions = b.add(positions, ops::along_axis(b, n.input(2), 0, update.rank()));
  if (n.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = b.binary(Op::kRem, positions, cache.size(axis));
  }
  return ops::scatter_elements(b, cache, positions, update, axis);
}

Value one_hot(Builder& b, const Call& n) {
  const Size depth = n.size(1, kNotNegative);
  Value indices = b.cast(n.input(0), DType::kI64);
  // Negative indices count from the end only since opset 11.
  if (n.opset() < 11) indices = b.select(b.less(indices, 0), depth, indices);
  const Value hot = ops::one_hot(b, indices, depth, n.axis("axis", -1, indices.rank() + 1));
  const Value values = b.reshape(n.input(2), {2});
  const Value off = ops::pick(b, values, 0, 0);
  return b.select(hot, ops::pick(b, values, 0, 1), off);
}

Value reverse_sequence(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int time_axis = n.axis("time_axis", 0, x.rank());
  const Value lengths = ops::along_axis(b, n.input(1), n.axis("batch_axis", 1, x.rank()), x.rank());
  const Value time = b.iota(x.shape(), time_axis, lengths.dtype());
  const Value mirrored = b.sub(b.sub(lengths, 1), time);
  return ops::gather_elements(b, x, b.select(b.less(time, lengths), mirrored, time), time_axis);
}

Items top_k(Builder& b, const Call& n) {
  n.ignore({"sorted"});  // any order is right without it
  const Size k = n.opset() < 10 ? n.integer("k") : n.size(1, kNotNegative);
  const ops::Sorted top = ops::top_k(b, n.input(0), k, data_axis(n, -1), n.flag("largest", true));
  return {top.values, top.positions};
}

Value non_zero(Builder& b, const Call& n) {
  const Value x = n.input(0);
  return ops::transpose_matrices(b, ops::nonzero(b, x.rank() == 0 ? b.unsqueeze(x, 0) : x));
}

Value compress(Builder& b, const Call& n) {
  const auto [x, axis] = flat_or_along_axis(b, n);
  return b.take(x, ops::nonzero_positions(b, b.slice(n.input(1), 0, 0, x.size(axis))), axis);
}

Items unique(Builder& b, const Call& n) {
  const auto [x, axis] = flat_or_along_axis(b, n);
  const ops::Unique result = ops::unique(b, x, axis, n.flag("sorted", true));
  return {result.values, result.first_positions, result.inverse, result.counts};
}

constexpr Operator kIndexingOperators[] = {
    {"Compress", 9, compress},
    {"Gather", 1, gather},
    {"GatherElements", 11, gather_elements},
    {"GatherND", 11, gather_nd},
    {"NonZero", 9, non_zero},
    {"OneHot", 9, one_hot},
    {"ReverseSequence", 10, reverse_sequence},
    {"Scatter", 9, scatter_elements},
    {"ScatterElements", 11, scatter_elements},
    {"ScatterND", 11, scatter_nd},
    {"TensorScatter", 24, tensor_scatter},
    {"TopK", 1, top_k},
    {"Unique", 11, unique},
};

}  // namespace

Operators indexing_operators() {
  return kIndexingOperators;
}

}  // namespace graphc::onnx
