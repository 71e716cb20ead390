// Interpolation and grid sampling.
#include <cmath>

#include "core/support/error.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/resize.h"

namespace graphc::fx {
namespace {

using ops::Interpolation;

enum class Filter : uint8_t {
  kNearest,
  kNearestExact,
  kLinear,
  kCubic,
  kLinearSmooth,
  kCubicSmooth
};

ops::ResizeMode mode_of(Filter filter, bool align_corners) {
  ops::ResizeMode mode;
  if (filter == Filter::kNearest) {
    mode.coordinate = ops::SourceCoordinate::kAsymmetric;
    mode.rounding = ops::NearestRounding::kFloor;
  } else if (filter == Filter::kNearestExact) {
    mode.rounding = ops::NearestRounding::kRoundHalfUp;
  } else {
    const bool cubic = filter == Filter::kCubic || filter == Filter::kCubicSmooth;
    mode.interpolation = cubic ? Interpolation::kCubic : Interpolation::kLinear;
    mode.antialias = mode.exclude_outside = filter >= Filter::kLinearSmooth;
    if (mode.antialias) mode.cubic_coefficient = -0.5;
    if (align_corners && !mode.antialias) mode.coordinate = ops::SourceCoordinate::kAlignCorners;
  }
  return mode;
}

// One number or None for each spatial axis.
List scales_of(Call& c, int axes) {
  List scales = c.has("scale_factors") ? c.list("scale_factors") : List();
  for (const Call::Key key : {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (c.has(key)) scales.push_back(c[key]);
  }
  if (!scales.empty() && std::ssize(scales) != axes)
    throw InputError("each spatial axis needs a scale");
  scales.resize(axes);
  return scales;
}

// Whether PyTorch's CPU code takes its kernel for small or channels-last images. Its two kernels
// do not always pick the same pixel.
Size takes_vector_kernel(Call& c, const Shape& sizes) {
  const Shape& shape = c.memory.type(c.self_id()).shape;
  const int rank = static_cast<int>(shape.size());
  const bool channels_last =
      rank > 3 && is_dense(shape, c.memory.strides(c.self_id()), channels_last_order(rank));
  const Size is_small = rank == 4 ? is_less_equal(sizes[0] + sizes[1], 128) : 0;
  return max(is_small, channels_last ? is_less(3, shape[1]) : 0);
}

// Nearest resampling of one axis. PyTorch finds each pixel in floats, so where the exact position
// is a whole number it may pick the pixel before.
class NearestPixels {
 public:
  NearestPixels(Filter filter, Size input, Size output, Object scale, Size vector_kernel,
                DType dtype)
      : filter_(filter),
        input_(input),
        output_(output),
        scale_(std::move(scale)),
        vector_kernel_(vector_kernel),
        real_(dtype == DType::kF64 ? dtype : DType::kF32) {}

  // Exact positions make a view, which costs no kernel.
  Value resample(Builder& b, Value x, int axis) const {
    if (floats_are_exact()) return exactly(b, x, axis);
    return b.take(x, in_floats(b), axis);
  }

 private:
  Value exactly(Builder& b, Value x, int axis) const {
    const Value scale = scale_.is_none() ? Value{} : number_as_tensor(b, scale_, DType::kF64);
    return ops::resize(b, x, {{axis, output_, scale}}, mode_of(filter_, false));
  }

  bool floats_are_exact() const {
    if (!scale_.is_none() && !scale_.constant()) return false;
    if (!vector_kernel_.is_constant()) return ratio_is_power_of_two();
    const auto exact = [&](Builder& b, Value pixels) { return exactly(b, pixels, 0); };
    const auto rounded = [&](Builder& b, Value) { return in_floats(b); };
    return ops::pick_alike(input_, output_, exact, rounded).value_or(ratio_is_power_of_two());
  }

  bool ratio_is_power_of_two() const {
    const auto quotient = [](Size a, Size b) {
      return b == 0 ? 0 : exact_quotient(a, b).value_or(0).constant().value_or(0);
    };
    const auto whole =
        static_cast<double>(std::max(quotient(output_, input_), quotient(input_, output_)));
    int exponent = 0;
    return std::frexp(scale_.constant().value_or(whole), &exponent) == 0.5;
  }

  Value in_floats(Builder& b) const {
    const Value vector = in_vector_kernel(b);
    const Value pixels =
        b.select(b.size_scalar(vector_kernel_, DType::kBool), vector, in_general_kernel(b));
    return b.min(b.cast(pixels, DType::kI64), input_ - 1);
  }

  Value in_vector_kernel(Builder& b) const {
    const Value at = b.iota({output_}, 0, DType::kF32);
    Value by = step(b, DType::kF32);
    if (filter_ == Filter::kNearestExact) return b.mul(b.add(at, 0.5), by);
    for (const int64_t factor : {1, 2}) {
      const Value is_multiple = b.size_scalar(is_equal(output_, factor * input_), DType::kBool);
      by = b.select(is_multiple, 1.0 / static_cast<double>(factor), by);
    }
    return b.mul(at, by);
  }

  Value in_general_kernel(Builder& b) const {
    const Value by = step(b, real_);
    if (filter_ == Filter::kNearest)
      return b.cast(b.mul(b.iota({output_}, 0, real_), by), DType::kF32);
    const Value centre =
        b.mul(b.add(b.iota({output_}, 0, DType::kF64), 0.5), b.cast(by, DType::kF64));
    return b.cast(b.add(b.cast(b.sub(centre, 0.5), real_), 0.5), DType::kF32);
  }

  Value step(Builder& b, DType dtype) const {
    if (scale_.is_none()) return b.div(b.size_scalar(input_, dtype), b.size_scalar(output_, dtype));
    return b.cast(b.div(1, number_as_tensor(b, scale_, DType::kF64)), dtype);
  }

  Filter filter_;
  Size input_;
  Size output_;
  Object scale_;
  Size vector_kernel_;
  DType real_;
};

// A linear filter copies an axis whose size stays, whatever the scale.
Value scale_unless_copied(Builder& b, Size input, Size output, const Object& scale) {
  if (input == output) return {};
  const Value given = number_as_tensor(b, scale, DType::kF64);
  // A single pixel is the same at any scale.
  const auto shortest = static_cast<double>(std::max<int64_t>(input.range().min, 2));
  const double growth = scale.constant().value_or(1) - 1;
  if (growth < 0 || shortest * growth >= 1 || is_equal(input, output) == 0) return given;
  return b.select(b.size_scalar(is_equal(input, output), DType::kBool), 1, given);
}

// With antialiasing, aligned corners change only the scale. A single pixel makes it infinite.
Value scale_between_corners(Builder& b, Size input, Size output) {
  constexpr double kInfinite = 1e8;
  if (input == output) return {};
  const Value is_single = b.size_scalar(is_less_equal(min(input, output), 1), DType::kBool);
  return b.select(is_single, kInfinite, b.div(b.size_scalar(output - 1, DType::kF64), input - 1));
}

template <Filter kFilter>
Object upsample(Call& c) {
  Value x = c.self();
  const int count = x.rank() - 2;
  if (count < 1) throw InputError("the input {} has no spatial axis", x.type().to_string());
  Shape sizes = c.sizes("output_size", count);
  const List scales = scales_of(c, count);
  for (auto i = static_cast<int>(sizes.size()); i < count; ++i) {
    const Object size = apply_number_function(c.b, "mul", {x.size(i + 2), scales[i]}, true);
    sizes.push_back(*apply_number_function(c.b, "floor", {size}, true).integer());
  }
  if (kFilter <= Filter::kNearestExact) {
    const Size vector_kernel = takes_vector_kernel(c, sizes);
    for (int i = 0; i < count; ++i) {
      const NearestPixels pixels(kFilter, x.size(i + 2), sizes[i], scales[i], vector_kernel,
                                 x.dtype());
      x = pixels.resample(c.b, x, i + 2);
    }
    return x;
  }
  const bool align_corners = c.flag("align_corners");
  std::vector<ops::ResizedAxis> axes;
  for (int i = 0; i < count; ++i) {
    ops::ResizedAxis& axis = axes.emplace_back(ops::ResizedAxis{i + 2, sizes[i]});
    if (align_corners && kFilter >= Filter::kLinearSmooth) {
      axis.scale = scale_between_corners(c.b, x.size(i + 2), sizes[i]);
    }
    if (scales[i].is_none() || align_corners) continue;
    axis.scale = kFilter == Filter::kCubic
                     ? number_as_tensor(c.b, scales[i], DType::kF64)
                     : scale_unless_copied(c.b, x.size(i + 2), sizes[i], scales[i]);
  }
  return ops::resize(c.b, x, axes, mode_of(kFilter, align_corners));
}

template <Filter kFilter>
void add_upsample(OperatorTable& t, const std::string& name, int axes) {
  const std::string corners = kFilter >= Filter::kLinear ? "align_corners, " : "";
  const std::string scales = axes == 1   ? "scales=None"
                             : axes == 2 ? "scales_h=None, scales_w=None"
                                         : "scales_d=None, scales_h=None, scales_w=None";
  t.add(name, "self, output_size, " + corners + scales, kKeepsLayout, upsample<kFilter>);
  t.add(name + ".vec", "input, output_size, " + corners + "scale_factors", kKeepsLayout,
        upsample<kFilter>);
}

Object grid_sample(Call& c) {
  constexpr Interpolation kModes[] = {Interpolation::kLinear, Interpolation::kNearest,
                                      Interpolation::kCubic};
  const int64_t mode = c.integer("interpolation_mode");
  const int64_t padding = c.integer("padding_mode");
  if (!Range{0, 2}.contains(mode) || !Range{0, 2}.contains(padding)) {
    throw InputError("the interpolation or padding mode is unknown");
  }
  return ops::grid_sample(c.b, c.self(), c.tensor("grid"), kModes[mode],
                          static_cast<ops::GridPadding>(padding), c.flag("align_corners"));
}

}  // namespace

void add_resampling(OperatorTable& t) {
  for (const int axes : {1, 2, 3}) {
    add_upsample<Filter::kNearest>(t, fmt::format("upsample_nearest{}d", axes), axes);
    add_upsample<Filter::kNearestExact>(t, fmt::format("_upsample_nearest_exact{}d", axes), axes);
  }
  add_upsample<Filter::kLinear>(t, "upsample_linear1d", 1);
  add_upsample<Filter::kLinear>(t, "upsample_bilinear2d", 2);
  add_upsample<Filter::kLinear>(t, "upsample_trilinear3d", 3);
  add_upsample<Filter::kCubic>(t, "upsample_bicubic2d", 2);
  add_upsample<Filter::kLinearSmooth>(t, "_upsample_bilinear2d_aa", 2);
  add_upsample<Filter::kCubicSmooth>(t, "_upsample_bicubic2d_aa", 2);
  t.add("grid_sampler grid_sampler_2d grid_sampler_3d",
        "input, grid, interpolation_mode, padding_mode, align_corners", kPlain, grid_sample);
  t.add("affine_grid_generator", "theta, size, align_corners", kPlain, [](Call& c) {
    const Shape size = c.sizes("size");
    if (size.size() < 3) throw InputError("the size has no spatial axis");
    return ops::affine_grid(c.b, c.self(), Shape(size.begin() + 2, size.end()),
                            c.flag("align_corners"));
  });
}

}  // namespace graphc::fx
