#include "ir/ops/detection.h"

#include <limits>

#include "core/support/error.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/resize.h"

namespace graphc::ops {

Value roi_align(Builder& b, Value x, Value regions, Value images, const RoiAlign& options) {
  expect_rank(x, 4, "the input");
  expect_rank(regions, 2, "the regions");
  if (!is_float(x.dtype())) throw InputError("it takes floats, not {}", to_string(x.dtype()));
  b.require(is_less(0, min(options.bins[0], options.bins[1])),
            "the output's sizes must be positive");
  const Size count = regions.size(0);
  const DType real = widened(x.dtype());
  const Value corners = flip(b, b.reshape(b.cast(regions, real), {count, 2, 2}), {2});
  const auto corner = [&](int which) {
    return b.sub(b.mul(pick(b, corners, 1, which), options.scale), options.half_pixel ? 0.5 : 0.0);
  };
  const Value start = corner(0);
  Value extent = b.sub(corner(1), start);
  if (!options.half_pixel) extent = b.max(extent, 1);
  const auto bins = [&](const Shape& at) {
    return select(at[0], options.bins[1], options.bins[0]);
  };
  const Value bin = b.div(extent, b.index_tensor({2}, bins, real));
  const Value pooled =
      b.pool_regions(b.move_axis(x, 1, 3), b.concat({start, bin}, 1),
                     b.cast(b.reshape(images, {count}), DType::kI64), options.pool, options.bins);
  return b.move_axis(pooled, 3, 1);
}

// One axis at a time, each bin takes the maximum of the whole axis under a mask.
Value roi_pool(Builder& b, Value x, Value boxes, const Shape& bins, double scale) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  expect_rank(x, 4, "the input");
  if (bins.size() != 2) throw InputError("the output needs two sizes");
  b.require(is_less(0, min(bins[0], bins[1])), "the output's sizes must be positive");
  const Value regions = b.reshape(widen(b, boxes), {boxes.size(0), 1, 1, 1, 5});
  const auto corner = [&](int i) {
    const Value at = b.mul(b.narrow(regions, 4, i, 1), scale);
    return b.unary(Op::kTrunc, b.add(at, b.mul(sign(b, at), 0.5)));
  };
  const Value images = flatten(b, b.narrow(regions, 4, 0, 1), 0, -1);
  x = b.take(x, b.cast(images, DType::kI64), 0);
  for (int i = 0; i < 2; ++i) {
    const Value start = corner(2 - i);
    const Value bin = b.div(b.max(b.add(b.sub(corner(4 - i), start), 1), 1), bins[i]);
    const Value index = b.iota({bins[i], 1}, 0, bin.dtype());
    const Value at = b.sub(b.iota({x.size(2)}, 0, bin.dtype()), start);
    const Value from = b.less_equal(b.unary(Op::kFloor, b.mul(index, bin)), at);
    const Value inside = b.binary(Op::kAnd, from, b.less(at, b.mul(b.add(index, 1), bin)));
    const Value lines = b.unsqueeze(b.move_axis(x, 2, 3), 3);
    x = b.reduce(Op::kMax, b.select(inside, lines, -kInfinity), {4});
  }
  return b.select(b.equal(x, -kInfinity), 0, x);
}

// Samples the input at each tap's shifted position, and multiplies the columns by the weight.
Value deformable_convolution(Builder& b, Value x, Value weight, Value bias, const Window& window,
                             Size groups, const Deformation& deformation) {
  expect_rank(weight, x.rank(), "the weight");
  expect_rank(deformation.offsets, x.rank(), "the offsets");
  const auto spatial_shape = [](Value y) { return Shape(y.shape().begin() + 2, y.shape().end()); };
  const Shape kernel = spatial_shape(weight);
  const Shape output = spatial_shape(deformation.offsets);
  const int axes = static_cast<int>(kernel.size());
  const Size offset_groups = deformation.groups;
  b.require(is_less(0, min(groups, offset_groups)), "group counts must be positive");
  const Size images = x.size(0) * offset_groups;
  const Size points = product(kernel) * product(output);

  const Value offsets =
      b.reshape(widen(b, deformation.offsets), {images, product(kernel), axes, product(output)});
  std::vector<Value> coordinates;
  for (int i = 0; i < axes; ++i) {
    const auto position = [&](const Shape& at) {
      return at[axes + i] * window.strides[i] + at[i] * window.dilations[i] - window.low_pads[i];
    };
    const Value regular = b.index_tensor(joined(kernel, output), position, offsets.dtype());
    const Value shift = b.reshape(pick(b, offsets, 2, i), {images, points});
    coordinates.push_back(b.add(shift, b.reshape(regular, {points})));
  }
  const Shape planes = {images, floor_div(x.size(1), offset_groups)};
  const auto taps = weighted_taps(b, b.reshape(x, joined(planes, spatial_shape(x))), {},
                                  coordinates, Interpolation::kLinear, GridPadding::kZeros, false);
  Value columns = b.cast(add_all(b, taps), x.dtype());
  if (deformation.mask) columns = b.mul(columns, b.reshape(deformation.mask, {images, 1, points}));

  const Size depth = weight.size(1) * product(kernel);
  const Value filters = b.reshape(weight, {groups, floor_div(weight.size(0), groups), depth});
  Value result = b.matmul(filters, b.reshape(columns, {x.size(0), groups, depth, product(output)}));
  if (bias) result = b.add(result, b.reshape(bias, {groups, filters.size(1), 1}));
  return b.reshape(result, joined({x.size(0), weight.size(0)}, output));
}

Value non_max_suppression(Builder& b, Value boxes, Value scores, Value candidates,
                          Value most_overlap, Size limit) {
  const auto floats = [&](Value x) { return b.cast(x, DType::kF32); };
  b.require(is_less_equal(scores.size(2), INT32_MAX), "there are too many boxes");
  // Exporters write the largest integer for no limit.
  limit = min(max(limit, 0), INT32_MAX);
  const Value kept = b.suppress(floats(boxes), floats(scores), candidates, floats(most_overlap),
                                min(limit, scores.size(2)));
  const Value found = b.unsqueeze(nonzero_positions(b, b.less_equal(0, kept)), 1);
  // Nothing is divided if a size is 0.
  const Value row = b.div(found, max(kept.size(2), 1));
  const Size classes = max(kept.size(1), 1);
  return b.concat({b.div(row, classes), b.binary(Op::kRem, row, classes),
                   b.take(flatten(b, kept, 0, -1), found, 0)},
                  1);
}

}  // namespace graphc::ops
