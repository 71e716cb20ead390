#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/resize.h"

namespace graphc::ops {
namespace {

// Brings pixel coordinates into the image, as the padding says.
Value padded(Builder& b, Value at, Size size, GridPadding padding, bool align_corners) {
  if (padding == GridPadding::kReflection) {
    // The mirrors stand at the outer pixels' centres, or at their edges.
    const double mirror = align_corners ? 0 : -0.5;
    const Size span = align_corners ? max(size - 1, 1) : size;
    const Value outward = b.binary(Op::kRem, b.unary(Op::kAbs, b.sub(at, mirror)), 2 * span);
    at = b.add(b.sub(span, b.unary(Op::kAbs, b.sub(outward, span))), mirror);
  }
  if (padding == GridPadding::kZeros) return at;
  // A NaN, which is also what an infinity reflects to, takes the first pixel.
  return b.select(b.less(0, at), b.min(at, size - 1), 0);
}

struct AxisTap {
  Value index;
  Value weight;  // none for a weight of 1
  Value inside;  // none if it always is
};

std::vector<AxisTap> axis_taps(Builder& b, Value at, Size size, Interpolation interpolation,
                               GridPadding padding, bool align_corners) {
  const bool cubic = interpolation == Interpolation::kCubic;
  const bool nearest = interpolation == Interpolation::kNearest;
  // The cubic filter pads each tap, and the others pad the point.
  if (!cubic) at = padded(b, at, size, padding, align_corners);
  const Value base = b.unary(nearest ? Op::kRound : Op::kFloor, at);
  // Far out, neighbouring positions round to one number, so the weights must not come from them.
  const Value fraction = nearest ? Value{} : b.select(b.equal(at, base), 0, b.sub(at, base));
  const int first = cubic ? -1 : 0;
  const int last = nearest ? 0 : 1 - first;
  std::vector<AxisTap> taps;
  for (int offset = first; offset <= last; ++offset) {
    AxisTap& tap = taps.emplace_back();
    Value position = offset == 0 ? base : b.add(base, offset);
    if (!nearest) {
      const Value distance = offset > 0 ? b.sub(offset, fraction) : b.sub(fraction, offset);
      tap.weight = cubic ? cubic_weight(b, distance, -0.75) : b.sub(1, distance);
    }
    if (cubic) position = padded(b, position, size, padding, align_corners);
    tap.index = clip(b, b.cast(position, DType::kI64), 0, size - 1);
    if (padding == GridPadding::kZeros) {
      tap.inside = b.equal(position, b.cast(tap.index, at.dtype()));
    }
  }
  return taps;
}

// One tap of each axis so far.
struct Corner {
  std::vector<Value> indices;
  Value weight;
  Value inside;
};

Value combined(Builder& b, Op op, Value first, Value second) {
  return first ? b.binary(op, first, second) : second;
}

}  // namespace

std::vector<Value> weighted_taps(Builder& b, Value x, Value images,
                                 const std::vector<Value>& coordinates, Interpolation interpolation,
                                 GridPadding padding, bool align_corners) {
  expect_rank(x, static_cast<int>(coordinates.size()) + 2, "the sampled tensor");
  std::vector<int> axes(x.rank(), attr::Indexing::kIndexed);
  axes[1] = 1;
  std::vector<Corner> corners(1);
  if (images) {
    corners[0].indices.push_back(b.reshape(images, {coordinates[0].size(0), 1, 1}));
  } else {
    b.unify(x.size(0), coordinates[0].size(0), "the batch sizes of the input and of the points");
    axes[0] = 0;
  }
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Value at = b.unsqueeze(coordinates[axis - 2], 1);
    const auto taps = axis_taps(b, at, x.size(axis), interpolation, padding, align_corners);
    std::vector<Corner> extended;
    for (const Corner& corner : corners) {
      for (const AxisTap& tap : taps) {
        Corner& next = extended.emplace_back(corner);
        next.indices.push_back(tap.index);
        next.weight = combined(b, Op::kMul, corner.weight, tap.weight);
        next.inside = combined(b, Op::kAnd, corner.inside, tap.inside);
      }
    }
    corners = std::move(extended);
  }
  const Shape shape = {coordinates[0].size(0), x.size(1), coordinates[0].size(1)};
  std::vector<Value> result;
  for (const Corner& corner : corners) {
    Value tap = b.gather(x, corner.indices, axes, shape);
    if (corner.weight) tap = b.mul(b.cast(tap, corner.weight.dtype()), corner.weight);
    result.push_back(corner.inside ? b.select(corner.inside, tap, 0) : tap);
  }
  return result;
}

Value grid_sample(Builder& b, Value x, Value grid, Interpolation interpolation, GridPadding padding,
                  bool align_corners) {
  if (x.rank() < 3) throw ShapeError("the input {} has no spatial axis", x.type().to_string());
  expect_rank(grid, x.rank(), "the grid");
  b.unify(grid.size(-1), x.rank() - 2, "the grid's last axis and the number of spatial axes");
  const Value points = widen(b, flatten(b, grid, 1, -2));
  std::vector<Value> coordinates;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Value shifted = b.add(pick(b, points, -1, x.rank() - 1 - axis), 1);
    const Value doubled =
        align_corners ? b.mul(shifted, x.size(axis) - 1) : b.sub(b.mul(shifted, x.size(axis)), 1);
    coordinates.push_back(b.mul(doubled, 0.5));
  }
  const auto taps = weighted_taps(b, x, {}, coordinates, interpolation, padding, align_corners);
  const Shape output(grid.shape().begin() + 1, grid.shape().end() - 1);
  return b.reshape(b.cast(add_all(b, taps), x.dtype()), joined({grid.size(0), x.size(1)}, output));
}

Value affine_grid(Builder& b, Value theta, const Shape& spatial, bool align_corners) {
  expect_rank(theta, 3, "theta");
  const int axes = static_cast<int>(spatial.size());
  const Shape ones(axes, 1);
  const Value matrix = widen(b, b.reshape(theta, {theta.size(0), axes, axes + 1}));
  const auto column = [&](int i) {
    return b.reshape(pick(b, matrix, 2, i), joined(joined({theta.size(0)}, ones), {axes}));
  };
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Size size = spatial[axis];
    Shape shape = joined(ones, {1});
    shape[axis] = size;
    const auto centred = [&](const Shape& at) { return 2 * at[axis] + 1 - size; };
    const Value at = b.div(b.index_tensor(shape, centred, matrix.dtype()),
                           align_corners ? max(size - 1, 1) : size);
    grid = b.add(grid, b.mul(at, column(axes - 1 - axis)));
  }
  return b.cast(grid, theta.dtype());
}

}  // namespace graphc::ops
