// The operators of object detectors: region pooling and non-maximum suppression.
#include <array>
#include <limits>

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"
#include "ir/ops/resize.h"

namespace graphc::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The sample points of every region along one axis: [regions, bins, samples].
struct RegionAxis {
  Value points;
  Value counts;  // [regions, 1, 1]: how many of the samples a region uses
};

// `corner` is 0 for x and 1 for y.
RegionAxis region_axis(Builder& b, const Call& n, int corner, Size bins) {
  const bool half_pixel =
      n.opset() >= 16 && n.choice<bool>("coordinate_transformation_mode",
                                        {{"half_pixel", true}, {"output_half_pixel", false}});
  const Value regions = b.reshape(ops::widen(b, n.input(1)), {n.input(1).size(0), 1, 4});
  const Value corners = b.sub(b.mul(regions, n.real("spatial_scale", 1)), half_pixel ? 0.5 : 0.0);
  const Value start = b.narrow(corners, 2, corner, 1);
  Value length = b.sub(b.narrow(corners, 2, corner + 2, 1), start);
  if (!half_pixel) length = b.max(length, 1);
  const Value bin = b.div(length, bins);

  Size samples = n.integer("sampling_ratio", 0);
  Value counts = b.broadcast_to(b.size_scalar(samples, bin.dtype()), bin.shape());
  if (samples.value() <= 0) {
    // Every region gets as many samples as the largest needs, and ignores its surplus.
    counts = ops::relu(b, b.unary(Op::kCeil, bin));
    const Value most = b.max(b.reduce(Op::kMax, counts, {0, 1, 2}), 1);
    samples = b.read_sizes(b.cast(most, DType::kI64), {1, kUnbounded}).front();
  }
  const Value bin_start = b.add(start, b.mul(b.iota({bins, 1}, 0, bin.dtype()), bin));
  const Value centres = b.add(b.iota({samples}, 0, bin.dtype()), 0.5);
  return {b.add(bin_start, b.div(b.mul(centres, bin), b.max(counts, 1))), counts};
}

Value roi_align(Builder& b, const Call& n) {
  const Value x = n.input(0);
  ops::expect_rank(x, 4, "the input");
  const Shape bins = {n.integer("output_height", 1), n.integer("output_width", 1)};
  b.require(is_less(0, min(bins[0], bins[1])), "the output's sizes must be positive");
  const std::array axes = {region_axis(b, n, 1, bins[0]), region_axis(b, n, 0, bins[1])};
  const Size regions = n.input(1).size(0);
  const Shape samples = {axes[0].points.size(2), axes[1].points.size(2)};
  const Shape grid = ops::joined(ops::joined({regions, 1}, bins), samples);

  std::vector<Value> coordinates;
  Value used = b.fill(DType::kBool, 1);
  Value inside = used;
  for (int i = 0; i < 2; ++i) {
    Shape own = {regions, 1, 1, 1, 1, 1};
    const Value counts = b.reshape(axes[i].counts, own);
    own[2 + i] = bins[i];
    own[4 + i] = samples[i];
    const Value points = b.reshape(axes[i].points, own);
    used = b.binary(Op::kAnd, used, b.less(b.iota(own, 4 + i, counts.dtype()), counts));
    inside = b.binary(Op::kAnd, inside, b.equal(points, ops::clip(b, points, -1, x.size(2 + i))));
    coordinates.push_back(ops::flatten(b, b.broadcast_to(points, grid), 1, -1));
  }
  const auto taps = ops::weighted_taps(b, x, n.input(2), coordinates, ops::Interpolation::kLinear,
                                       ops::GridPadding::kBorder, false);

  // The maximum is over the weighted taps, not over the interpolated samples.
  const Op combiner = n.choice<Op>("mode", {{"avg", Op::kAdd}, {"max", Op::kMax}});
  Value values = taps.front();
  for (size_t i = 1; i < taps.size(); ++i) values = b.binary(combiner, values, taps[i]);
  Shape shape = grid;
  shape[1] = x.size(1);
  values = b.select(inside, b.reshape(values, shape), 0);
  values = b.select(used, values, combiner == Op::kMax ? -kInfinity : 0.0);
  const Value pooled = b.reduce(combiner, values, {4, 5});
  const Value count = b.unsqueeze(b.mul(axes[0].counts, axes[1].counts), 1);
  const Value result = combiner == Op::kMax ? pooled : b.div(pooled, count);
  return b.cast(b.select(b.less(0, count), result, 0), x.dtype());
}

// One axis at a time, each bin takes the maximum of the whole axis under a mask.
Value max_roi_pool(Builder& b, const Call& n) {
  ops::expect_rank(n.input(0), 4, "the input");
  const Shape bins = n.shape("pooled_shape");
  if (bins.size() != 2 || min(bins[0], bins[1]).value() < 1) {
    throw InputError("pooled_shape needs two positive sizes");
  }
  const Value regions = b.reshape(ops::widen(b, n.input(1)), {n.input(1).size(0), 1, 1, 1, 5});
  const auto corner = [&](int i) {
    const Value at = b.mul(b.narrow(regions, 4, i, 1), n.real("spatial_scale", 1));
    return b.unary(Op::kTrunc, b.add(at, b.mul(ops::sign(b, at), 0.5)));
  };
  const Value images = ops::flatten(b, b.narrow(regions, 4, 0, 1), 0, -1);
  Value x = b.take(n.input(0), b.cast(images, DType::kI64), 0);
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

// Both have a last axis of 2.
struct Boxes {
  Value low;
  Value high;

  Value area(Builder& b) const {
    const Value sides = ops::relu(b, b.sub(high, low));
    const Value first = ops::pick(b, sides, -1, 0);
    return b.mul(first, ops::pick(b, sides, -1, 1));
  }
};

Boxes boxes_of(Builder& b, const Call& n, Value numbers) {
  const Value first = b.narrow(numbers, -1, 0, 2);
  const Value second = b.narrow(numbers, -1, 2, 2);
  if (!n.flag("center_point_box")) return {b.min(first, second), b.max(first, second)};
  const Value half = b.mul(second, 0.5);
  return {b.sub(first, half), b.add(first, half)};
}

Value overlap(Builder& b, const Boxes& one, const Boxes& other) {
  const Value shared = Boxes{b.max(one.low, other.low), b.min(one.high, other.high)}.area(b);
  const Value first = one.area(b);
  return b.div(shared, b.sub(b.add(first, other.area(b)), shared));
}

// All images and classes advance together. Each turn keeps the best box that is still a candidate,
// and drops the candidates that overlap it.
Value non_max_suppression(Builder& b, const Call& n) {
  const Value scores = n.input(1);
  ops::expect_rank(scores, 3, "the scores");
  const auto scalar = [&](size_t i, DType dtype) {
    return n.optional(i) ? b.cast(b.reshape(n.input(i), {}), dtype) : b.fill(dtype, 0);
  };
  const ops::Sorted sorted = ops::sort(b, scores, 2, true);
  const Value boxes = b.reshape(ops::widen(b, n.input(0)), {scores.size(0), scores.size(2), 4});
  const Value ranked = b.gather(boxes, {b.unsqueeze(sorted.positions, 3)},
                                {0, attr::Indexing::kIndexed, 3}, ops::joined(scores.shape(), {4}));
  const Value limit = scalar(2, DType::kI64);
  const auto goes_on = [&](Value turn, Value candidates) {
    const Value any_left = ops::any(b, candidates, {0, 1, 2}, false);
    return b.binary(Op::kAnd, any_left, b.less(turn, limit));
  };

  const auto keep_best = [&](const std::vector<Value>& carried) {
    const Value candidates = carried[2];
    const Value best = ops::arg_extreme(b, Op::kMax, candidates, 2, true);
    const Value is_best = b.equal(b.iota(scores.shape(), 2), best);
    const Shape one_box = {scores.size(0), scores.size(1), 1, 4};
    const Value box =
        ops::gather_elements(b, ranked, b.broadcast_to(b.unsqueeze(best, 3), one_box), 2);
    const Boxes all = boxes_of(b, n, ranked);
    const Value shares = overlap(b, all, boxes_of(b, n, box));
    const Value drops = b.binary(Op::kOr, is_best, b.less(scalar(3, shares.dtype()), shares));
    const Value left = b.select(drops, 0, candidates);
    const Value turn = b.add(carried[1], 1);
    const Value kept = b.binary(Op::kOr, carried[3], b.binary(Op::kAnd, is_best, candidates));
    return std::vector{goes_on(turn, left), turn, left, kept};
  };
  const Value candidates = n.optional(4) ? b.less(scalar(4, scores.dtype()), sorted.values)
                                         : b.fill(DType::kBool, 1, scores.shape());
  const Value turn = b.fill(DType::kI64, 0);
  const Value none = b.fill(DType::kBool, 0, scores.shape());
  const Value kept =
      b.while_loop({goes_on(turn, candidates), turn, candidates, none}, keep_best)[3];

  const Value found = ops::nonzero(b, kept);
  const Value box_numbers = b.unsqueeze(ops::gather_nd(b, sorted.positions, found), 1);
  return b.concat({b.narrow(found, 1, 0, 2), box_numbers}, 1);
}

constexpr Operator kOperators[] = {
    {"MaxRoiPool", 1, max_roi_pool},
    {"NonMaxSuppression", 10, non_max_suppression},
    {"RoiAlign", 10, roi_align},
};

}  // namespace

Operators detection_operators() {
  return kOperators;
}

}  // namespace graphc::onnx
