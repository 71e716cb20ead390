#include "ir/ops/normalization.h"

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::ops {
namespace {

// The result is still in the widened type.
Normalized standardize(Builder& b, Value x, const std::vector<int>& axes, double epsilon,
                       bool centre) {
  Normalized parts;
  Value centred = widen(b, x);
  if (centre) {
    parts.mean = mean(b, centred, axes, true);
    centred = b.sub(centred, parts.mean);
  }
  parts.variance = mean(b, square(b, centred), axes, true);
  parts.inverse_deviation = b.unary(Op::kRsqrt, b.add(parts.variance, epsilon));
  parts.result = b.mul(centred, parts.inverse_deviation);
  return parts;
}

Value affine(Builder& b, Value x, Value scale, Value bias, DType result) {
  if (scale) x = b.mul(x, b.cast(scale, x.dtype()));
  if (bias) x = b.add(x, b.cast(bias, x.dtype()));
  return b.cast(x, result);
}

Value affine_by_channel(Builder& b, Value x, Value scale, Value bias, DType result) {
  const auto spread = [&](Value vector) {
    return vector ? along_axis(b, b.reshape(vector, {x.size(1)}), 1, x.rank()) : vector;
  };
  const Value spread_scale = spread(scale);
  return affine(b, x, spread_scale, spread(bias), result);
}

void expect_channels(Value x) {
  if (x.rank() < 2) {
    throw ShapeError("the input needs a batch and a channel axis, but is {}", x.type().to_string());
  }
}

void reshape_statistics(Builder& b, Normalized& parts, const Shape& shape) {
  for (Value* statistic : {&parts.mean, &parts.variance, &parts.inverse_deviation}) {
    *statistic = b.reshape(*statistic, shape);
  }
}

}  // namespace

Normalized layer_norm(Builder& b, Value x, int first_axis, Value scale, Value bias,
                      double epsilon) {
  const auto axes = axes_from(normalize_axis(first_axis, x.rank()), x.rank());
  Normalized parts = standardize(b, x, axes, epsilon, true);
  parts.result = affine(b, parts.result, scale, bias, x.dtype());
  return parts;
}

Normalized rms_norm(Builder& b, Value x, int first_axis, Value scale, double epsilon) {
  const auto axes = axes_from(normalize_axis(first_axis, x.rank()), x.rank());
  Normalized parts = standardize(b, x, axes, epsilon, false);
  parts.result = affine(b, parts.result, scale, {}, x.dtype());
  return parts;
}

Normalized group_norm(Builder& b, Value x, Size groups, Value scale, Value bias, double epsilon) {
  expect_channels(x);
  Shape grouped = x.shape();
  grouped[1] = groups;
  grouped.insert(grouped.begin() + 2, groups == x.size(1) ? 1 : floor_div(x.size(1), groups));
  const auto axes = axes_from(2, x.rank() + 1);
  Normalized parts = standardize(b, b.reshape(x, grouped), axes, epsilon, true);
  parts.result =
      affine_by_channel(b, reinterpret(b, parts.result, x.shape()), scale, bias, x.dtype());
  reshape_statistics(b, parts, {x.size(0), groups});
  return parts;
}

Value batch_norm(Builder& b, Value x, Value scale, Value bias, Value mean, Value variance,
                 double epsilon) {
  expect_channels(x);
  const DType dtype = widened(x.dtype());
  Value factor = b.unary(Op::kRsqrt, b.add(b.cast(variance, dtype), epsilon));
  if (scale) factor = b.mul(factor, b.cast(scale, dtype));
  const Value shift = b.mul(b.cast(mean, dtype), factor);
  const Value offset = bias ? b.sub(b.cast(bias, dtype), shift) : b.unary(Op::kNeg, shift);
  return affine_by_channel(b, widen(b, x), factor, offset, x.dtype());
}

Normalized batch_norm_training(Builder& b, Value x, Value scale, Value bias, double epsilon) {
  expect_channels(x);
  std::vector<int> axes = axes_from(1, x.rank());
  axes[0] = 0;
  Normalized parts = standardize(b, x, axes, epsilon, true);
  parts.result = affine_by_channel(b, parts.result, scale, bias, x.dtype());
  reshape_statistics(b, parts, {x.size(1)});
  return parts;
}

Value along_axis(Builder& b, Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[normalize_axis(axis, rank)] = vector.type().element_count();
  return b.reshape(vector, shape);
}

}  // namespace graphc::ops
