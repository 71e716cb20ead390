// Each axis is resized in turn. Source coordinates are exact fractions of sizes wherever the scale
// is known. A nearest resize is then only a view, unless floats would pick other pixels.
#include "ir/ops/resize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/support/error.h"
#include "ir/eval/evaluator.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {
namespace {

struct Fraction {
  Size numerator;
  Size denominator = 1;
};

void check_scale(double value) {
  if (!(value > 1e-9 && value < 1e9)) throw InputError("{} is not a usable scale", value);
}

// The first convergent of the scale's continued fraction that rounds to it: 0.7f is 7/10.
Fraction simplest_fraction(double value) {
  check_scale(value);
  double numerators[] = {1, 0};
  double denominators[] = {0, 1};
  for (double rest = value;; rest = 1 / (rest - std::floor(rest))) {
    for (double* pair : {numerators, denominators}) {
      const double next = std::floor(rest) * pair[0] + pair[1];
      pair[1] = pair[0];
      pair[0] = next;
    }
    if (static_cast<float>(numerators[0] / denominators[0]) == static_cast<float>(value)) {
      return Fraction{static_cast<int64_t>(numerators[0]), static_cast<int64_t>(denominators[0])};
    }
  }
}

std::optional<Fraction> known_fraction(Builder& b, Value scale) {
  const std::optional<Tensor> known = b.known_tensor(scale);
  return known ? std::optional(simplest_fraction(known->at(0).as_double())) : std::nullopt;
}

int64_t rounded_product(int64_t size, Scalar scale) {
  const double factor = Scalar::from_int(scale.dtype(), size).as_double();
  return Scalar::from_double(scale.dtype(), factor * scale.as_double()).as_int();
}

// The scale is p / q, rounded. If it was rounded down, its product with a multiple of q may fall
// just short of a whole number. Floats are spaced evenly between powers of two, so the last product
// before each power is the likeliest to.
bool may_fall_short(Size size, Scalar scale, int64_t p, int64_t q) {
  const int64_t last_power = int64_t{1} << (scale.dtype() == DType::kF64 ? 32 : 22);
  for (int64_t power = 1; power <= last_power; power *= 2) {
    const int64_t multiple = std::min(power / p, size.range().max / q);
    if (rounded_product(multiple * q, scale) < multiple * p) return true;
  }
  return false;
}

Fraction size_ratio(Size output, Size input) {
  if (const auto factor = input == Size(0) ? std::nullopt : exact_quotient(output, input)) {
    return {*factor, 1};
  }
  return {output, input};
}

// Output coordinate o lies at (step * o + offset) / denominator.
struct ExactMap {
  Size step;
  Size offset;
  Size denominator;
};

ExactMap exact_map(SourceCoordinate coordinate, Size input, Size output, const Fraction& scale) {
  const Size p = max(scale.numerator, 1);
  const Size q = scale.denominator;
  switch (coordinate) {
    case SourceCoordinate::kHalfPixel: return {2 * q, q - p, 2 * p};
    case SourceCoordinate::kHalfPixelSymmetric:
      return {2 * q, q - p + input * p - output * q, 2 * p};
    case SourceCoordinate::kHalfPixelOrZero: return {2 * q, is_less(1, output) * (q - p), 2 * p};
    case SourceCoordinate::kPixelCentre: return {2 * q, q, 2 * p};
    case SourceCoordinate::kAlignCorners: return {input - 1, 0, max(output - 1, 1)};
    default: return {q, 0, p};
  }
}

class AxisResizer {
 public:
  AxisResizer(Builder& b, Value x, const ResizedAxis& axis, const ResizeMode& mode)
      : b_(b),
        x_(x),
        request_(axis),
        mode_(mode),
        axis_(normalize_axis(axis.axis, x.rank())),
        input_(x.size(axis_)),
        output_(axis.size),
        real_(x.dtype() == DType::kF64 && !mode.in_floats ? DType::kF64 : DType::kF32),
        scale_(axis.scale ? known_fraction(b, axis.scale) : size_ratio(output_, input_)) {}

  Value run() {
    const bool crops = mode_.coordinate == SourceCoordinate::kCrop;
    const bool same_grid = scale_ && scale_->numerator == scale_->denominator && input_ == output_;
    if (same_grid && !crops) return x_;
    b_.require(is_less_equal(is_less(0, output_), input_), "an empty axis cannot be resized");
    const bool nearest = mode_.interpolation == Interpolation::kNearest;
    if (scale_ && !crops && (!nearest || !mode_.in_floats || floats_are_exact())) {
      const ExactMap map = exact_map(mode_.coordinate, input_, output_, *scale_);
      if (nearest) return nearest_view(map);
      const auto position = [&](const Shape& at) { return map.step * at[0] + map.offset; };
      const auto whole = [&](const Shape& at) { return floor_div(position(at), map.denominator); };
      const auto part = [&](const Shape& at) { return mod(position(at), map.denominator); };
      const Value base = b_.index_tensor({output_}, whole);
      return filtered(base, b_.div(b_.index_tensor({output_}, part, real_), map.denominator));
    }
    return by_coordinates();
  }

 private:
  // A quotient of two floats is exact if it can be, so a scale such as 3 or 1.5 rounds no tie.
  bool floats_are_exact() const {
    const auto is_power_of_two = [](Size size) {
      return std::has_single_bit(static_cast<uint64_t>(size.constant().value_or(0)));
    };
    const bool scale_is_exact =
        scale_->numerator.is_constant() && is_power_of_two(scale_->denominator);
    if (mode_.coordinate == SourceCoordinate::kAlignCorners) return true;
    if (scale_is_exact && mode_.coordinate != SourceCoordinate::kHalfPixelSymmetric) return true;
    const auto way = [&](bool in_floats) {
      return [this, in_floats](Builder& b, Value pixels) {
        ResizedAxis axis{0, output_};
        if (request_.scale) axis.scale = b.constant(*b_.known_tensor(request_.scale));
        ResizeMode exact = mode_;
        exact.in_floats = false;
        AxisResizer resizer(b, pixels, axis, exact);
        return in_floats ? resizer.by_coordinates() : resizer.run();
      };
    };
    return pick_alike(input_, output_, way(false), way(true)).value_or(false);
  }

  Value by_coordinates() {
    const bool crops = mode_.coordinate == SourceCoordinate::kCrop;
    const bool nearest = mode_.interpolation == Interpolation::kNearest;
    const Value source = crops ? cropped_coordinates() : scaled_coordinates();
    const Value whole = nearest ? rounded(source) : b_.unary(Op::kFloor, source);
    const Value base = b_.cast(whole, DType::kI64);
    const Value result =
        nearest ? b_.take(x_, clamped(base), axis_) : filtered(base, b_.sub(source, whole));
    if (!crops) return result;
    const Value inside = spread(b_.equal(source, clamped(source)));
    return b_.select(inside, result, b_.fill(result.dtype(), mode_.extrapolation));
  }

  Value nearest_view(const ExactMap& map) {
    Shape shape = x_.shape();
    shape[axis_] = output_;
    return b_.view(x_, shape, [&](Shape at) {
      const Size source = rounded(map.step * at[axis_] + map.offset, map.denominator);
      const bool in_range = provably_less_equal(0, source) && provably_less(source, input_);
      at[axis_] = in_range ? source : max(0, min(source, input_ - 1));
      return at;
    });
  }

  Size rounded(Size numerator, Size denominator) const {
    switch (mode_.rounding) {
      case NearestRounding::kFloor: return floor_div(numerator, denominator);
      case NearestRounding::kCeil: return ceil_div(numerator, denominator);
      case NearestRounding::kRoundHalfUp:
        return floor_div(2 * numerator + denominator, 2 * denominator);
      default: return ceil_div(2 * numerator - denominator, 2 * denominator);
    }
  }

  Value rounded(Value source) {
    switch (mode_.rounding) {
      case NearestRounding::kFloor: return b_.unary(Op::kFloor, source);
      case NearestRounding::kCeil: return b_.unary(Op::kCeil, source);
      case NearestRounding::kRoundHalfUp: return b_.unary(Op::kFloor, b_.add(source, 0.5));
      default: return b_.unary(Op::kCeil, b_.sub(source, 0.5));
    }
  }

  Value scale() {
    if (request_.scale) return b_.cast(request_.scale, real_);
    return b_.div(b_.size_scalar(output_, real_), input_);
  }

  Value scaled_coordinates() {
    const Value at = b_.iota({output_}, 0, real_);
    if (mode_.coordinate == SourceCoordinate::kAsymmetric) return b_.div(at, scale());
    if (mode_.coordinate == SourceCoordinate::kAlignCorners) {
      return b_.div(b_.mul(at, input_ - 1), max(output_ - 1, 1));
    }
    const Value centre = b_.div(b_.add(at, 0.5), scale());
    if (mode_.coordinate == SourceCoordinate::kPixelCentre) return centre;
    const Value source = b_.sub(centre, 0.5);
    if (mode_.coordinate == SourceCoordinate::kHalfPixel) return source;
    if (mode_.coordinate == SourceCoordinate::kHalfPixelOrZero) {
      return b_.mul(source, is_less(1, output_));
    }
    const Value covered = b_.div(output_, b_.mul(scale(), input_));
    const Value offset = b_.mul(b_.mul(b_.sub(1, covered), input_), 0.5);
    if (!mode_.in_floats) return b_.add(source, offset);
    // ONNX Runtime rounds only the offset and the sum.
    const auto wide = [&](Value x) { return b_.cast(x, DType::kF64); };
    const Value wide_centre = b_.div(b_.add(wide(at), 0.5), wide(scale()));
    return b_.cast(b_.sub(b_.add(wide(offset), wide_centre), 0.5), real_);
  }

  Value cropped_coordinates() {
    const Value start = b_.cast(request_.crop_start, real_);
    const Value extent = b_.mul(b_.sub(b_.cast(request_.crop_end, real_), start), input_ - 1);
    // A single output element lies halfway.
    const Size single = is_equal(output_, 1);
    const Value steps = b_.add(b_.iota({output_}, 0, real_), single);
    const Value offset = b_.div(b_.mul(steps, extent), output_ - 1 + 2 * single);
    return b_.add(b_.mul(start, input_ - 1), offset);
  }

  Value clamped(Value positions) { return clip(b_, positions, 0, input_ - 1); }

  // Lets a tensor whose axes begin at the resized one broadcast against the result.
  Value spread(Value weights) {
    return b_.reshape(weights, joined(weights.shape(), Shape(x_.rank() - 1 - axis_, 1)));
  }

  // How many taps lie on each side.
  Size radius() {
    const int support = mode_.interpolation == Interpolation::kCubic ? 2 : 1;
    if (!mode_.antialias) return support;
    if (scale_) return max(support, ceil_div(support * scale_->denominator, scale_->numerator));
    const Value stretched = b_.unary(Op::kCeil, b_.div(support, b_.min(scale(), 1)));
    return b_.read_sizes(b_.cast(stretched, DType::kI64), {1, kUnbounded}).front();
  }

  // The weighted sum of the elements around base + fraction.
  Value filtered(Value base, Value fraction) {
    const Size side = radius();
    const Value offsets = b_.sub(b_.iota({2 * side}, 0), side - 1);
    const Value positions = b_.add(b_.unsqueeze(base, 1), offsets);
    const Value real_offsets = b_.cast(offsets, real_);
    Value distance = b_.unary(Op::kAbs, b_.sub(real_offsets, b_.unsqueeze(fraction, 1)));
    if (mode_.antialias) distance = b_.mul(distance, b_.min(scale(), 1));
    Value weights = mode_.interpolation == Interpolation::kCubic
                        ? cubic_weight(b_, distance, mode_.cubic_coefficient)
                        : relu(b_, b_.sub(1, distance));
    const Value inside = clamped(positions);
    if (mode_.exclude_outside) weights = b_.select(b_.equal(positions, inside), weights, 0);
    if (mode_.exclude_outside || mode_.antialias) {
      weights = b_.div(weights, b_.reduce(Op::kAdd, weights, {1}, true));
    }
    const Value x = b_.cast(x_, real_);
    if (mode_.antialias) {
      const Value taps = b_.take(x, inside, axis_);
      return b_.reduce(Op::kAdd, b_.mul(taps, spread(weights)), {axis_ + 1});
    }
    std::vector<Value> terms;
    for (int tap = 0; tap < 2 * side.value(); ++tap) {
      const Value elements = b_.take(x, pick(b_, inside, 1, tap), axis_);
      terms.push_back(b_.mul(elements, spread(pick(b_, weights, 1, tap))));
    }
    return add_all(b_, terms);
  }

  Builder& b_;
  Value x_;
  const ResizedAxis& request_;
  const ResizeMode& mode_;
  int axis_;
  Size input_;
  Size output_;
  DType real_;
  std::optional<Fraction> scale_;
};

}  // namespace

Value resize(Builder& b, Value x, const std::vector<ResizedAxis>& axes, const ResizeMode& mode) {
  const DType dtype = x.dtype();
  // The last step has the most results, and along an outer axis it takes whole vectors.
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    x = AxisResizer(b, x, *axis, mode).run();
  }
  if (is_integer(dtype) && x.dtype() != dtype) {
    const double lowest = Scalar::lowest(dtype).as_double();
    x = clip(b, b.unary(Op::kRound, x), lowest, Scalar::highest(dtype).as_double());
  }
  return b.cast(x, dtype);
}

std::optional<bool> pick_alike(Size input, Size output, const Resampling& first,
                               const Resampling& second) {
  constexpr int64_t kLongest = 1 << 20;
  for (const Size size : {input, output}) {
    if (size.constant().value_or(kUnbounded) > kLongest) return std::nullopt;
  }
  Builder b;
  const Value positions = b.iota({input}, 0);
  const std::vector<Tensor> picked =
      evaluate(*b.finish({first(b, positions), second(b, positions)}), {});
  return picked[0] == picked[1];
}

std::optional<Size> scaled_size(Size size, Scalar scale) {
  constexpr int64_t kFinestFraction = 1024;
  if (size.is_constant()) return rounded_product(size.value(), scale);
  const Fraction fraction = simplest_fraction(scale.as_double());
  const int64_t p = fraction.numerator.value();
  const int64_t q = fraction.denominator.value();
  const double quotient = static_cast<double>(p) / static_cast<double>(q);
  const bool is_simple =
      q <= kFinestFraction && Scalar::from_double(scale.dtype(), quotient) == scale;
  if (!is_simple || may_fall_short(size, scale, p, q)) return std::nullopt;
  return floor_div(size * p, q);
}

Size scaled_size(Builder& b, Size size, Value scale) {
  Range range = {0, kUnbounded};
  if (const auto known = b.known_tensor(scale)) {
    const Scalar factor = known->at(0);
    check_scale(factor.as_double());
    if (const auto scaled = scaled_size(size, factor)) return *scaled;
    range.min = rounded_product(std::max<int64_t>(size.range().min, 0), factor);
    if (size.range().max != kUnbounded) range.max = rounded_product(size.range().max, factor);
  }
  return b.read_sizes(b.cast(b.mul(scale, size), DType::kI64), range).front();
}

Value cubic_weight(Builder& b, Value distance, double coefficient) {
  const Value slope = b.sub(b.mul(distance, coefficient + 2), coefficient + 3);
  const Value near = b.add(b.mul(slope, square(b, distance)), 1);
  // The outer piece has a double root at 2.
  const Value root = square(b, b.min(b.sub(distance, 2), 0));
  const Value far = b.mul(b.mul(root, b.sub(distance, 1)), coefficient);
  return b.select(b.less_equal(distance, 1), near, far);
}

}  // namespace graphc::ops
