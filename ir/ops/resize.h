// Resampling: resizing to a regular grid, and sampling at given points.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// Where output coordinate o lies in the input. PyTorch's "nearest" is kAsymmetric with kFloor, its
// "nearest-exact" is kHalfPixel with kRoundHalfUp, and its other modes are kHalfPixel.
enum class SourceCoordinate : uint8_t {
  kHalfPixel,           // (o + 0.5) / scale - 0.5
  kHalfPixelSymmetric,  // the same, centred when the output size was rounded
  kHalfPixelOrZero,     // the same, but 0 for an output of length 1
  kPixelCentre,         // (o + 0.5) / scale
  kAlignCorners,        // o * (input - 1) / (output - 1)
  kAsymmetric,          // o / scale
  kCrop,                // evenly from crop_start to crop_end, as shares of the input
};

enum class NearestRounding : uint8_t { kRoundHalfDown, kRoundHalfUp, kFloor, kCeil };

struct ResizedAxis {
  int axis = 0;
  Size size;
  Value scale;  // a float scalar; none means size / input size
  Value crop_start;
  Value crop_end;
};

struct ResizeMode {
  Interpolation interpolation = Interpolation::kNearest;
  SourceCoordinate coordinate = SourceCoordinate::kHalfPixel;
  NearestRounding rounding = NearestRounding::kRoundHalfDown;
  double cubic_coefficient = -0.75;
  bool antialias = false;        // stretches the filter when shrinking
  bool exclude_outside = false;  // drops taps outside the input; otherwise they repeat the edge
  bool in_floats = false;        // nearest pixels follow from f32 arithmetic, as in ONNX Runtime
  double extrapolation = 0;      // for kCrop, outside the input
};

Value resize(Builder& b, Value x, const std::vector<ResizedAxis>& axes, const ResizeMode& mode);

// Whether two ways to resample an axis pick the same pixels. Each is given their positions, with a
// builder of its own. None if the sizes are not fixed, or too large to try.
using Resampling = std::function<Value(Builder&, Value)>;
std::optional<bool> pick_alike(Size input, Size output, const Resampling& first,
                               const Resampling& second);

// floor(size * scale), with the product rounded to the scale's type: 90 * 0.7 gives 62 in f64. The
// first gives none if that is no expression of sizes, and the second then reads it when the model
// runs.
std::optional<Size> scaled_size(Size size, Scalar scale);
Size scaled_size(Builder& b, Size size, Value scale);

enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

// Samples x[N, C, spatial...] at points given by one coordinate tensor [M, P] for each spatial
// axis, in pixels. Row m reads image `images[m]`, or image m if that is none. The result is the sum
// of the returned taps, each [M, C, P] and already weighted.
std::vector<Value> weighted_taps(Builder& b, Value x, Value images,
                                 const std::vector<Value>& coordinates, Interpolation interpolation,
                                 GridPadding padding, bool align_corners);

// x[N, C, spatial...] at grid[N, output..., spatial axes], whose last axis holds coordinates in
// [-1, 1], the innermost spatial axis first.
Value grid_sample(Builder& b, Value x, Value grid, Interpolation interpolation, GridPadding padding,
                  bool align_corners);
// The grid that theta[N, d, d + 1] maps `spatial` to.
Value affine_grid(Builder& b, Value theta, const Shape& spatial, bool align_corners);

// The weight of the cubic convolution filter at a distance, which must not be negative.
Value cubic_weight(Builder& b, Value distance, double coefficient);

}  // namespace graphc::ops
