#include "ir/ops/reductions.h"

#include <cmath>

#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {
namespace {

// x less its maximum along the axis, so that exponentials cannot overflow.
Value below_maximum(Builder& b, Value x, int axis) {
  const Value wide = widen(b, x);
  return b.sub(wide, b.reduce(Op::kMax, wide, {axis}, true));
}

Value reduce_truth(Builder& b, Op combiner, Value x, const std::vector<int>& axes, bool keep_axes) {
  const Value truth = b.cast(b.cast(x, DType::kBool), DType::kU8);
  return b.cast(b.reduce(combiner, truth, axes, keep_axes), DType::kBool);
}

}  // namespace

std::vector<int> axes_from(int first, int rank) {
  std::vector<int> axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Size reduced_count(Value x, const std::vector<int>& axes) {
  Size count = 1;
  for (const int axis : axes) count *= x.size(normalize_axis(axis, x.rank()));
  return count;
}

Value mean(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes) {
  const Value wide = is_float(x.dtype()) ? widen(b, x) : b.cast(x, DType::kI64);
  const Value sum = b.reduce(Op::kAdd, wide, axes, keep_axes);
  const Size count = reduced_count(x, axes);
  // The mean of nothing is NaN, or 0 among integers.
  return b.cast(b.div(sum, is_float(x.dtype()) ? count : max(count, 1)), x.dtype());
}

Value variance(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes,
               double correction) {
  const Value wide = widen(b, x);
  const Value squares = square(b, b.sub(wide, mean(b, wide, axes, true)));
  if (correction == 0) return b.cast(mean(b, squares, axes, keep_axes), x.dtype());
  const Value count = b.size_scalar(reduced_count(x, axes), wide.dtype());
  const Value freedom = relu(b, b.sub(count, correction));
  return b.cast(b.div(b.reduce(Op::kAdd, squares, axes, keep_axes), freedom), x.dtype());
}

Value log_sum_exp(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes) {
  const Value wide = is_float(x.dtype()) ? widen(b, x) : b.cast(x, DType::kF64);
  const Value maximum = b.reduce(Op::kMax, wide, axes, true);
  // Subtracting an infinite maximum would turn an infinite result into NaN.
  const Value shift = b.select(is_inf(b, maximum), 0, maximum);
  const Value sum = b.reduce(Op::kAdd, b.unary(Op::kExp, b.sub(wide, shift)), axes, keep_axes);
  const Value logarithm = b.unary(Op::kLog, sum);
  return b.cast(b.add(logarithm, b.reshape(shift, sum.shape())), x.dtype());
}

Value norm(Builder& b, Value x, double order, const std::vector<int>& axes, bool keep_axes) {
  const Value wide = is_float(x.dtype()) || order == 1 ? widen(b, x) : b.cast(x, DType::kF64);
  const Value magnitude = order == 2 ? wide : b.unary(Op::kAbs, wide);
  Value result;
  if (order == 0) {
    result = b.reduce(Op::kAdd, b.cast(b.not_equal(wide, 0), wide.dtype()), axes, keep_axes);
  } else if (std::isinf(order)) {
    result = b.reduce(order > 0 ? Op::kMax : Op::kMin, magnitude, axes, keep_axes);
  } else {
    result = power(b, b.reduce(Op::kAdd, power(b, magnitude, order), axes, keep_axes), 1 / order);
  }
  return b.cast(result, x.dtype());
}

Value any(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes) {
  return reduce_truth(b, Op::kMax, x, axes, keep_axes);
}

Value all(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes) {
  return reduce_truth(b, Op::kMin, x, axes, keep_axes);
}

Value arg_extreme(Builder& b, Op combiner, Value x, int axis, bool keep_axis, bool last_of_ties) {
  axis = normalize_axis(axis, x.rank());
  if (x.dtype() == DType::kBool) x = b.cast(x, DType::kU8);
  Value wins = b.equal(x, b.reduce(combiner, x, {axis}, true));
  if (is_float(x.dtype())) wins = b.binary(Op::kOr, wins, is_nan(b, x));
  const Size losing = last_of_ties ? Size(0) : x.size(axis);
  const Value candidates = b.select(wins, b.iota(x.shape(), axis), losing);
  return b.reduce(last_of_ties ? Op::kMax : Op::kMin, candidates, {axis}, keep_axis);
}

Value softmax(Builder& b, Value x, int axis) {
  const Value weights = b.unary(Op::kExp, below_maximum(b, x, axis));
  return b.cast(b.div(weights, b.reduce(Op::kAdd, weights, {axis}, true)), x.dtype());
}

Value log_softmax(Builder& b, Value x, int axis) {
  const Value shifted = below_maximum(b, x, axis);
  const Value sum = b.reduce(Op::kAdd, b.unary(Op::kExp, shifted), {axis}, true);
  return b.cast(b.sub(shifted, b.unary(Op::kLog, sum)), x.dtype());
}

Value cumulative(Builder& b, Op combiner, Value x, int axis, bool exclusive, bool reverse) {
  axis = normalize_axis(axis, x.rank());
  if (reverse) x = flip(b, x, {axis});
  if (exclusive) {
    const Shape none(x.rank(), 0);
    Shape low = none;
    low[axis] = 1;
    x = b.narrow(b.pad(x, low, none, identity_of(combiner, x.dtype())), axis, 0, x.size(axis));
  }
  const Value result = b.scan(combiner, x, axis);
  return reverse ? flip(b, result, {axis}) : result;
}

}  // namespace graphc::ops
