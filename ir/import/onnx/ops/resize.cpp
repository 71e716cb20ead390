// Resize, its predecessor Upsample, and sampling on a grid.
#include "ir/ops/resize.h"

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/axis_list.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using ops::Interpolation;
using ops::NearestRounding;
using ops::SourceCoordinate;

Interpolation interpolation_of(const Call& n, std::pair<std::string_view, Interpolation> fallback) {
  return n.choice<Interpolation>("mode", {fallback,
                                          {"nearest", Interpolation::kNearest},
                                          {"linear", Interpolation::kLinear},
                                          {"bilinear", Interpolation::kLinear},
                                          {"cubic", Interpolation::kCubic},
                                          {"bicubic", Interpolation::kCubic}});
}

ops::ResizeMode mode_of(const Call& n) {
  ops::ResizeMode mode;
  mode.interpolation = interpolation_of(n, {"nearest", Interpolation::kNearest});
  mode.coordinate =
      n.choice<SourceCoordinate>("coordinate_transformation_mode",
                                 {{"half_pixel", SourceCoordinate::kHalfPixel},
                                  {"half_pixel_symmetric", SourceCoordinate::kHalfPixelSymmetric},
                                  {"pytorch_half_pixel", SourceCoordinate::kHalfPixelOrZero},
                                  {"tf_half_pixel_for_nn", SourceCoordinate::kPixelCentre},
                                  {"align_corners", SourceCoordinate::kAlignCorners},
                                  {"asymmetric", SourceCoordinate::kAsymmetric},
                                  {"tf_crop_and_resize", SourceCoordinate::kCrop}});
  mode.rounding = n.choice<NearestRounding>(
      "nearest_mode", {{"round_prefer_floor", NearestRounding::kRoundHalfDown},
                       {"round_prefer_ceil", NearestRounding::kRoundHalfUp},
                       {"floor", NearestRounding::kFloor},
                       {"ceil", NearestRounding::kCeil}});
  mode.in_floats = mode.interpolation == Interpolation::kNearest;
  mode.cubic_coefficient = n.real("cubic_coeff_a", -0.75);
  mode.antialias = n.flag("antialias");
  mode.exclude_outside = n.flag("exclude_outside");
  mode.extrapolation = n.real("extrapolation_value", 0);
  return mode;
}

std::vector<ops::ResizedAxis> by_scales(Builder& b, Value x, const std::vector<int>& axes,
                                        Value scales) {
  scales = b.reshape(scales, {std::ssize(axes)});
  std::vector<ops::ResizedAxis> resized;
  for (const int axis : axes) {
    const Value scale = ops::pick(b, scales, 0, std::ssize(resized));
    resized.push_back({axis, ops::scaled_size(b, x.size(axis), scale), scale});
  }
  return resized;
}

std::vector<ops::ResizedAxis> by_sizes(Builder& b, const Call& n, const std::vector<int>& axes) {
  const Value x = n.input(0);
  const Shape sizes = n.sizes(3, kNotNegative);
  if (sizes.size() != axes.size()) throw InputError("sizes needs one entry for each axis");
  std::vector<ops::ResizedAxis> resized;
  resized.reserve(axes.size());
  for (const int axis : axes) resized.push_back({axis, sizes[resized.size()]});
  const auto policy = n.choice<std::optional<Op>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", Op::kMin}, {"not_smaller", Op::kMax}});
  if (!policy) return resized;

  // One scale, p / q, serves all the axes.
  Size p = resized.front().size;
  Size q = x.size(resized.front().axis);
  for (const ops::ResizedAxis& entry : resized) {
    const Size excess = entry.size * q - p * x.size(entry.axis);
    const Size replaces = is_less(0, *policy == Op::kMax ? excess : -excess);
    p = select(replaces, entry.size, p);
    q = select(replaces, x.size(entry.axis), q);
  }
  const Value numerator = b.size_scalar(p, DType::kF32);
  const Value scale = b.div(numerator, q);
  for (ops::ResizedAxis& entry : resized) {
    entry.size = max(floor_div(2 * p * x.size(entry.axis) + q, max(2 * q, 1)), 0);
    entry.scale = scale;
  }
  return resized;
}

std::vector<int> axes_of(Builder& b, const Call& n) {
  const int rank = n.input(0).rank();
  const Shape given = n.shape("axes");
  return *(given.empty() ? AxisList::first(b, rank, rank) : AxisList(b, given, rank)).fixed();
}

// Upsample, and Resize at opset 10. Nearest sampling rounds down to enlarge and up to shrink.
Value upsample(Builder& b, const Call& n) {
  Value x = n.input(0);
  const std::vector<double> listed = n.reals("scales");
  const Value scales =
      listed.empty()
          ? n.input(1)
          : b.cast(b.constant(Tensor::from_vector(DType::kF64, {std::ssize(listed)}, listed)),
                   DType::kF32);
  ops::ResizeMode mode{interpolation_of(n, {"nearest", Interpolation::kNearest}),
                       SourceCoordinate::kAsymmetric};
  mode.in_floats = mode.interpolation == Interpolation::kNearest;
  for (const ops::ResizedAxis& axis : by_scales(b, x, axes_of(b, n), scales)) {
    const auto resized = [&](NearestRounding rounding) {
      mode.rounding = rounding;
      return ops::resize(b, x, {axis}, mode);
    };
    const Value enlarged = resized(NearestRounding::kFloor);
    const Value shrinks = b.less(axis.scale, 1);
    const bool may_shrink = n.node().op == "Resize" && b.known_sizes(shrinks) != Shape{0} &&
                            mode.interpolation == Interpolation::kNearest;
    x = may_shrink ? b.select(shrinks, resized(NearestRounding::kCeil), enlarged) : enlarged;
  }
  return x;
}

Value resize(Builder& b, const Call& n) {
  if (n.opset() < 11) return upsample(b, n);
  const Value x = n.input(0);
  const std::vector<int> axes = axes_of(b, n);
  const bool has_sizes = n.optional(3) && n.input(3).type().element_count() != 0;
  if (has_sizes) {
    n.ignore_input(2);  // opset 11 needs scales beside the sizes, and leaves them empty
  } else {
    n.ignore({"keep_aspect_ratio_policy"});
    n.ignore_input(3);
  }
  auto resized = has_sizes ? by_sizes(b, n, axes) : by_scales(b, x, axes, n.input(2));
  const ops::ResizeMode mode = mode_of(n);
  if (mode.coordinate == SourceCoordinate::kCrop) {
    const int64_t count = std::ssize(axes);
    const Value region = b.reshape(n.input(1), {2 * count});
    for (int64_t i = 0; i < count; ++i) {
      resized[i].crop_start = ops::pick(b, region, 0, i);
      resized[i].crop_end = ops::pick(b, region, 0, count + i);
    }
  } else {
    n.ignore_input(1);  // the region to crop
  }
  return ops::resize(b, x, resized, mode);
}

Value grid_sample(Builder& b, const Call& n) {
  using ops::GridPadding;
  const auto padding =
      n.choice<GridPadding>("padding_mode", {{"zeros", GridPadding::kZeros},
                                             {"border", GridPadding::kBorder},
                                             {"reflection", GridPadding::kReflection}});
  return ops::grid_sample(b, n.input(0), n.input(1),
                          interpolation_of(n, {"linear", Interpolation::kLinear}), padding,
                          n.flag("align_corners"));
}

Value affine_grid(Builder& b, const Call& n) {
  const Shape size = n.sizes(1, kNotNegative);
  if (size.size() < 3) throw InputError("size must list the batch, the channels and the image");
  return ops::affine_grid(b, n.input(0), {size.begin() + 2, size.end()}, n.flag("align_corners"));
}

constexpr Operator kResizeOperators[] = {
    {"AffineGrid", 20, affine_grid},
    {"GridSample", 16, grid_sample},
    {"Resize", 10, resize},
    {"Upsample", 7, upsample},
    {"com.microsoft.GridSample", 1, grid_sample},
};

}  // namespace

Operators resize_operators() {
  return kResizeOperators;
}

}  // namespace graphc::onnx
