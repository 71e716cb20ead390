// Interpolation and grid sampling.
#include "core/error.h"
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
    if (align_corners) mode.coordinate = ops::SourceCoordinate::kAlignCorners;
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

template <Filter kFilter>
Object upsample(Call& c) {
  const Value x = c.self();
  const int count = x.rank() - 2;
  if (count < 1) throw InputError("the input {} has no spatial axis", x.type().to_string());
  const Shape sizes = c.sizes("output_size", count);
  const List scales = scales_of(c, count);
  const bool align_corners = c.flag("align_corners");
  std::vector<ops::ResizedAxis> axes;
  for (int i = 0; i < count; ++i) {
    const Size input = x.size(i + 2);
    ops::ResizedAxis& axis = axes.emplace_back(ops::ResizedAxis{.axis = i + 2});
    if (sizes.empty()) {
      const Object size = apply_number_function(c.b, "mul", {input, scales[i]}, true);
      const bool is_exact = size.constant() || size.get<SymbolicFloat>()->ratio;
      axis.size = is_exact ? *apply_number_function(c.b, "floor", {size}, true).integer()
                           : ops::scaled_size(c.b, input, number_as_tensor(c.b, scales[i]));
    } else {
      axis.size = sizes[i];
    }
    // PyTorch copies an axis whose size stays, whatever the scale.
    const bool is_copied = axis.size == input && kFilter != Filter::kCubic;
    if (!scales[i].is_none() && !align_corners && !is_copied)
      axis.scale = number_as_tensor(c.b, scales[i]);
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
