#include "passes/quantized/centred_product.h"

#include <algorithm>
#include <utility>

#include "ir/index_map.h"
#include "passes/analysis/bisect.h"
#include "passes/analysis/placed.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

using Extents = std::vector<int64_t>;

// Floats multiply faster than 32-bit integers, and this many products stay below 2^22.
constexpr int64_t kLongestFloatSum = 64;

// Of a weight, less its zero points.
struct WeightTotals {
  Tensor sums;  // i32, with a size of 1 along the summed axis
  bool fits_in_i8 = true;
};

template <typename Level>
WeightTotals total_along(const Level* levels, int64_t depth, int64_t inner, const Tensor& zeros) {
  WeightTotals totals{Tensor::zeros(DType::kI32, zeros.shape())};
  const auto* zero = zeros.data<int32_t>();
  auto* sums = totals.sums.mutable_data<uint32_t>();
  uint32_t beyond = 0;
  const auto centred = [&](int level, int32_t from) {
    beyond |= static_cast<uint32_t>(level - from + 128);
    return static_cast<uint32_t>(level - from);
  };
  for (int64_t start = 0; start < zeros.element_count(); start += inner) {
    if (inner == 1) {
      uint32_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += centred(levels[start * depth + k], zero[start]);
      sums[start] = sum;
      continue;
    }
    for (int64_t k = 0; k < depth; ++k) {
      const Level* row = levels + start * depth + k * inner;
      for (int64_t n = 0; n < inner; ++n) sums[start + n] += centred(row[n], zero[start + n]);
    }
  }
  totals.fits_in_i8 = beyond < 256;
  return totals;
}

WeightTotals total_weight(Builder& builder, const Levels& weight, int axis) {
  Shape shape = weight.levels.shape();
  const int64_t depth = std::exchange(shape[axis], 1).value();
  const int64_t inner = product(std::span(shape).subspan(axis)).value();
  const Value zero = weight.zero ? weight.zero : builder.fill(DType::kI32, 0);
  const Tensor zeros = constant_of(builder.broadcast_to(zero, shape)).tensor.loaded();
  WeightTotals totals;
  constant_of(weight.levels).tensor.stream([&](std::span<const std::byte> bytes) {
    totals = weight.levels.dtype() == DType::kI8
                 ? total_along(reinterpret_cast<const int8_t*>(bytes.data()), depth, inner, zeros)
                 : total_along(reinterpret_cast<const uint8_t*>(bytes.data()), depth, inner, zeros);
  });
  return totals;
}

// How many of a window's taps lie before the image, and how many after it, along one axis.
struct Overhang {
  Overhang(const Node& conv, int axis) {
    const auto& attributes = conv.get<attr::Conv>();
    taps = conv.operands[1].size(axis + 1).value();
    const Size last = conv.value().size(axis + 1) - 1;
    stride = attributes.strides[axis];
    dilation = attributes.dilations[axis];
    low_pad = attributes.low_pads[axis];
    length = conv.operands[0].size(axis + 1);
    const auto most = [&](Size reach) {
      const auto suffices = [&](int64_t cut) { return provably_less_equal(reach, cut * dilation); };
      return last_passing(taps, -1, suffices);
    };
    most_before = most(low_pad);
    most_after = most(past_end(last));
  }

  Size past_end(Size window) const {
    return window * stride + (taps - 1) * dilation + 1 - low_pad - length;
  }
  Size before(Size window) const {
    return min(max(ceil_div(low_pad - window * stride, dilation), 0), most_before);
  }
  Size after(Size window) const {
    return min(max(ceil_div(past_end(window), dilation), 0), most_after);
  }
  int64_t cases() const { return (most_before + 1) * (most_after + 1); }
  Size case_of(Size window) const { return before(window) * (most_after + 1) + after(window); }

  // [outer, taps, inner] summed over the taps that each case leaves: [outer, cases, inner].
  std::vector<uint32_t> sum_cases(const std::vector<uint32_t>& by_tap, int64_t outer) const {
    const int64_t inner = std::ssize(by_tap) / outer / taps;
    std::vector<uint32_t> sums(outer * cases() * inner);
    for (int64_t row = 0; row < outer * cases(); ++row) {
      const int64_t first = row % cases() / (most_after + 1);
      for (int64_t tap = first; tap < taps - row % (most_after + 1); ++tap) {
        const uint32_t* terms = &by_tap[(row / cases() * taps + tap) * inner];
        for (int64_t i = 0; i < inner; ++i) sums[row * inner + i] += terms[i];
      }
    }
    return sums;
  }

  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size low_pad;
  Size length;
  int64_t most_before = 0;
  int64_t most_after = 0;
};

class Centring {
 public:
  Centring(Builder& builder, const Node& product, Levels left, Levels right)
      : builder_(builder), product_(product), left_(left), right_(right) {}

  Value run() {
    const bool is_known = right_.is_weight && (!right_.zero || is_made_of_constants(right_.zero));
    if (is_known &&
        (left_.zero || right_.zero || right_.levels.dtype() == DType::kU8 || flips_left())) {
      totals_ = total_weight(builder_, right_, right_.levels.rank() - (is_conv() ? 1 : 2));
    }
    if (is_known && is_short_depthwise()) return in_floats();
    make_right_signed();
    if (flips_left()) {
      left_.levels = with_other_sign(builder_, left_.levels);
      left_.zero = shifted(left_.zero, 128);
    }
    const Value sums = by_centred_right(left_.levels);
    return left_.zero ? builder_.sub(sums, left_zero_term(DType::kI32)) : sums;
  }

 private:
  bool is_conv() const { return product_.op == Op::kConv; }
  int64_t groups() const { return product_.get<attr::Conv>().groups; }

  bool flips_left() const {
    return product_.device == Device::kHost && left_.levels.dtype() == DType::kI8;
  }

  bool is_short_depthwise() const {
    const Shape& weight = right_.levels.shape();
    return is_conv() && weight[0] == groups() &&
           product(std::span(weight).subspan(1)).value() <= kLongestFloatSum;
  }

  Value shifted(Value zero, int amount) {
    const Value result =
        zero ? folded(builder_, builder_.add(zero, amount)) : builder_.fill(DType::kI32, amount);
    const bool is_zero = result.is(Op::kFill) && result.node->get<attr::Fill>().value.as_int() == 0;
    return is_zero ? Value{} : result;
  }

  // The weight less its zero points, which wraps in a type of 8 bits.
  Value centred_weight(DType dtype) {
    const Value levels = builder_.cast(right_.levels, dtype);
    return right_.zero ? builder_.sub(levels, builder_.cast(right_.zero, dtype)) : levels;
  }

  void make_right_signed() {
    const DType dtype = right_.levels.dtype();
    if (totals_ && totals_->fits_in_i8) {
      right_.levels = builder_.bitcast(centred_weight(dtype), DType::kI8);
      right_.zero = {};
    } else if (dtype == DType::kU8) {
      right_.levels = with_other_sign(builder_, right_.levels);
      right_.zero = shifted(right_.zero, -128);
    }
    if (right_.is_weight && !is_weight(right_.levels)) {
      right_.levels = stored(builder_, right_.levels);
    }
  }

  // Of the product's kind, for any operands that fit its attributes.
  Value multiply(Value left, Value right) {
    Type type{is_float(left.dtype()) ? DType::kF32 : DType::kI32, product_.type().shape};
    type.shape.front() = left.size(0);
    type.shape.back() = right.size(is_conv() ? 0 : -1);
    return builder_.append(product_.op, {left, right}, {type}, product_.attributes).value();
  }

  // The sum of the levels that meet in each element of the result.
  Value window_sums(Value left) {
    if (!is_conv()) return builder_.reduce(Op::kAdd, builder_.cast(left, DType::kI32), {-1}, true);
    Shape filters = right_.levels.shape();
    const Size in_group = floor_div(std::exchange(filters[0], groups()), groups());
    const Value sums = multiply(left, builder_.fill(DType::kI8, 1, filters));
    Shape shape = sums.shape();
    shape.back() = right_.levels.size(0);
    return builder_.view(sums, shape, [&](std::vector<Size> at) {
      at.back() = floor_div(at.back(), in_group);
      return at;
    });
  }

  Value by_centred_right(Value left) {
    const Value sums = multiply(left, right_.levels);
    if (!right_.zero) return sums;
    const Value zero = along_columns(builder_, product_, right_.zero);
    return builder_.sub(sums, builder_.mul(window_sums(left), zero));
  }

  // za * sum (w - zw). `spread` makes a table of such sums broadcast against the result.
  template <typename Spread>
  Value times_left_zero(Value table, DType dtype, const Spread& spread) {
    const Value zero = builder_.cast(left_.zero, dtype);
    table = builder_.cast(table, dtype);
    if (zero.is(Op::kFill) && zero.type().element_count() == 1) {
      return spread(folded(builder_, builder_.mul(table, builder_.reshape(zero, {}))));
    }
    return builder_.mul(spread(folded(builder_, table)), zero);
  }

  Value left_zero_term(DType dtype) {
    if (is_conv()) return left_zero_term_of_windows(dtype);
    const auto as_it_is = [](Value table) { return table; };
    if (totals_) return times_left_zero(builder_.constant(totals_->sums, "sums"), dtype, as_it_is);
    Value sums = builder_.reduce(Op::kAdd, builder_.cast(right_.levels, dtype), {-2}, true);
    if (right_.zero) sums = builder_.sub(sums, builder_.mul(right_.zero, right_.levels.size(-2)));
    return times_left_zero(sums, dtype, as_it_is);
  }

  Value left_zero_term_of_windows(DType dtype) {
    const std::vector<Overhang> axes = overhangs();
    if (axes.empty()) {
      Shape image = left_.levels.shape();
      image.front() = 1;
      const Value ones = builder_.fill(is_float(dtype) ? dtype : DType::kU8, 1, image);
      return builder_.mul(by_centred_right(ones), builder_.cast(left_.zero, dtype));
    }
    const int64_t filters = right_.levels.size(0).value();
    const auto* by_tap = totals_->sums.data<uint32_t>();
    std::vector<uint32_t> sums(by_tap, by_tap + totals_->sums.element_count());
    Extents shape = {filters};
    int64_t outer = filters;
    for (const Overhang& axis : axes) {
      sums = axis.sum_cases(sums, outer);
      shape.push_back(axis.cases());
      outer *= axis.cases();
    }
    const Value table = builder_.constant(Tensor::from_vector(DType::kI32, shape, sums), "sums");
    return times_left_zero(builder_.move_axis(table, 0, -1), dtype, [&](Value by_case) {
      return builder_.view(by_case, product_.type().shape, [&](std::vector<Size> at) {
        at.erase(at.begin());
        for (size_t axis = 0; axis < axes.size(); ++axis) at[axis] = axes[axis].case_of(at[axis]);
        return at;
      });
    });
  }

  // Empty if there are no totals to make a table of, or if it would dwarf the weight.
  std::vector<Overhang> overhangs() const {
    constexpr int64_t kFewCases = 1024;
    if (!totals_) return {};
    std::vector<Overhang> axes;
    double cases = 1;
    for (int axis = 0; axis + 2 < right_.levels.rank(); ++axis) {
      cases *= static_cast<double>(axes.emplace_back(product_, axis).cases());
    }
    const int64_t terms = product(std::span(right_.levels.shape()).subspan(1)).value();
    return cases <= static_cast<double>(std::max(terms, kFewCases)) ? axes
                                                                    : std::vector<Overhang>();
  }

  Value in_floats() {
    constexpr double kHasUnitLastPlace = 0x1.8p23;
    right_ = {stored(builder_, centred_weight(DType::kF32))};
    Value sums = multiply(builder_.cast(left_.levels, DType::kF32), right_.levels);
    if (left_.zero) sums = builder_.sub(sums, left_zero_term(DType::kF32));
    if (is_float(product_.type().dtype)) return sums;
    // Unlike a cast, this has no range to check.
    const auto bits = [&](Value real) { return builder_.bitcast(real, DType::kI32); };
    return builder_.sub(bits(builder_.add(sums, kHasUnitLastPlace)),
                        bits(builder_.fill(DType::kF32, kHasUnitLastPlace)));
  }

  Builder& builder_;
  const Node& product_;
  Levels left_;
  Levels right_;
  std::optional<WeightTotals> totals_;
};

}  // namespace

Value centred_product(Builder& builder, const Node& product, Levels left, Levels right) {
  return Centring(builder, product, left, right).run();
}

Value along_columns(Builder& builder, const Node& product, Value parameter) {
  if (product.op != Op::kConv) return parameter;
  return builder.reshape(parameter, {parameter.type().element_count()});
}

Value with_other_sign(Builder& builder, Value levels) {
  // Beneath the views, so that all who read the levels share one copy.
  Placed placed(levels);
  const Node& source = *placed.source.node;
  if (source.op == Op::kQuantize && source.device == builder.site().device) {
    const Value zero = with_other_sign(builder, source.operands[1]);
    const Origins own = std::exchange(builder.site().origins, source.origins);
    placed.source = builder.quantize(source.operands[0], zero);
    builder.site().origins = own;
  } else {
    const Value flipped = builder.binary(Op::kXor, placed.source, 0x80);
    placed.source =
        builder.bitcast(flipped, levels.dtype() == DType::kI8 ? DType::kU8 : DType::kI8);
  }
  return placed.whole(builder);
}

}  // namespace graphc
