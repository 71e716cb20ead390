// Pooling is a reduction over a view of the padded input that gives each window axes of its own.
#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/index_map.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"
#include "ir/ops/reductions.h"
#include "ir/ops/window.h"

namespace graphc::ops {
namespace {

// Windows over a given image.
class Sliding {
 public:
  Sliding(Builder& b, const Shape& image, const Pooling& pooling)
      : b_(b), image_(image), kernel_(pooling.kernel), window_(pooling.window.completed(axes())) {
    if (kernel_.size() != image.size()) {
      throw ShapeError("a kernel of {} does not fit an image of {}", to_string(kernel_),
                       to_string(image));
    }
    for (int i = 0; i < axes(); ++i) {
      const int64_t stride = window_.strides[i];
      const Size reach = (kernel_[i] - 1) * window_.dilations[i] + 1;
      const Size slack = padded_size(i) - reach;
      Size count = floor_div(slack, stride) + 1;
      Size overhang = 0;
      if (pooling.ceil_mode) {
        count = min(ceil_div(slack, stride) + 1, ceil_div(image[i] + window_.low_pads[i], stride));
        overhang = ((count - 1) * stride - slack).range().max <= 0 ? 0 : stride - 1;
      }
      b.require(is_less(0, count), "the window must fit in the padded input");
      counts_.push_back(count);
      overhangs_.push_back(overhang);
    }
  }

  int axes() const { return static_cast<int>(image_.size()); }
  const Shape& counts() const { return counts_; }
  Size padded_size(int i) const { return image_[i] + window_.low_pads[i] + window_.high_pads[i]; }
  Size low_pad(int i) const { return window_.low_pads[i]; }
  // In the padded image.
  Size position(int i, Size window, Size tap) const {
    return window * window_.strides[i] + tap * window_.dilations[i];
  }

  // x[N, image..., C] as [N, windows..., C, kernel...].
  Value windows(Value x, Scalar padding) const {
    Shape high = {0};
    for (int i = 0; i < axes(); ++i) high.push_back(window_.high_pads[i] + overhangs_[i]);
    const Shape low = joined(joined({0}, window_.low_pads), {0});
    const Value padded = b_.pad(x, low, joined(high, {0}), padding);
    const Shape result = joined(joined({x.size(0)}, counts_), {x.size(-1)});
    return b_.view(padded, joined(result, kernel_), [&](const Shape& at) {
      Shape source(at.begin(), at.begin() + x.rank());
      for (int i = 0; i < axes(); ++i) source[i + 1] = position(i, at[i + 1], at[x.rank() + i]);
      return source;
    });
  }

  Value reduce(Op combiner, Value windows, bool keep_axes = false) const {
    return b_.reduce(combiner, windows, axes_from(axes() + 2, windows.rank()), keep_axes);
  }

  Value pool(Op combiner, Value x) const {
    return reduce(combiner, windows(x, identity_of(combiner, x.dtype())));
  }

  // How many taps of a window lie in the image, or in the image and its padding.
  Size taps_inside(int i, Size window, bool count_padding) const {
    const Size low = count_padding ? 0 : low_pad(i);
    const Size high = count_padding ? padded_size(i) : low_pad(i) + image_[i];
    if (low == Size(0) && high == padded_size(i) + overhangs_[i]) return kernel_[i];
    const Size start = position(i, window, 0);
    return min(kernel_[i], ceil_div(high - start, window_.dilations[i])) -
           max(0, ceil_div(low - start, window_.dilations[i]));
  }

 private:
  Builder& b_;
  Shape image_;
  Shape kernel_;
  Window window_;
  Shape counts_;
  Shape overhangs_;
};

Shape image_of(Value x) {
  if (x.rank() < 3) throw ShapeError("the input {} has no spatial axis", x.type().to_string());
  return {x.shape().begin() + 2, x.shape().end()};
}

// Window i covers [floor(i * size / count), ceil((i + 1) * size / count)). The longest window's
// length is viewed, and a shorter one repeats its last element.
Value adaptive_pool_axis(Builder& b, Op combiner, Value x, int axis, Size count) {
  const Size size = x.size(axis);
  const auto start = [&](Size i) { return floor_div(i * size, count); };
  const auto length = [&](Size i) { return ceil_div((i + 1) * size, count) - start(i); };
  Shape shape = x.shape();
  shape[axis] = count;
  shape.push_back(ceil_div(size, count) + 1);
  const Value windows = b.view(x, shape, [&](const Shape& at) {
    Shape source(at.begin(), at.end() - 1);
    source[axis] = start(at[axis]) + min(at.back(), length(at[axis]) - 1);
    return source;
  });
  if (combiner == Op::kMax) return b.reduce(combiner, windows, {-1});
  const Value lengths = b.index_tensor({count}, [&](const Shape& at) { return length(at[0]); });
  const Value inside =
      b.less(b.iota({shape.back()}, 0), along_axis(b, lengths, axis, x.rank() + 1));
  const Value sum = b.reduce(Op::kAdd, b.select(inside, windows, 0), {-1});
  return b.div(sum, along_axis(b, b.cast(lengths, x.dtype()), axis, x.rank()));
}

Value adaptive_pool(Builder& b, Op combiner, Value x, const Shape& output) {
  const int first = x.rank() - static_cast<int>(output.size());
  if (first < 0) throw ShapeError("{} has too few axes to pool", x.type().to_string());
  // Axes that divide evenly are reduced together.
  Shape split(x.shape().begin(), x.shape().begin() + first);
  std::vector<int> window_axes;
  for (int axis = first; axis < x.rank(); ++axis) {
    const Size count = output[axis - first];
    const std::optional<Size> length = exact_quotient(x.size(axis), count);
    if (!length) x = adaptive_pool_axis(b, combiner, x, axis, count);
    split = joined(split, {count, length.value_or(1)});
    window_axes.push_back(static_cast<int>(split.size()) - 1);
  }
  x = b.reshape(x, split);
  return combiner == Op::kMax ? b.reduce(combiner, x, window_axes) : mean(b, x, window_axes, false);
}

}  // namespace

Value max_pool(Builder& b, Value x, const Pooling& pooling) {
  const Sliding sliding(b, image_of(x), pooling);
  return channels_first(b, sliding.pool(Op::kMax, channels_last(b, x)));
}

Value max_pool_positions(Builder& b, Value x, const Pooling& pooling) {
  const Shape image = image_of(x);
  const Sliding sliding(b, image, pooling);
  const Value windows = sliding.windows(channels_last(b, x), Scalar::lowest(x.dtype()));
  const Value is_maximum = b.equal(windows, sliding.reduce(Op::kMax, windows, true));
  const Value wins = b.binary(Op::kOr, is_maximum, is_nan(b, windows));
  const Scalar never = Scalar::highest(DType::kI64);
  const Value order = b.reshape(b.iota({product(image)}, 0), joined(joined({1}, image), {1}));
  const Value positions = sliding.windows(order, never);
  return channels_first(b, sliding.reduce(Op::kMin, b.select(wins, positions, b.fill(never))));
}

Value sum_pool(Builder& b, Value x, const Pooling& pooling) {
  const Sliding sliding(b, image_of(x), pooling);
  return channels_first(b, sliding.pool(Op::kAdd, channels_last(b, x)));
}

Value average_pool(Builder& b, Value x, const Pooling& pooling, bool count_padding) {
  const Sliding sliding(b, image_of(x), pooling);
  const Value sum = sliding.pool(Op::kAdd, widen(b, channels_last(b, x)));
  const auto taps = [&](const Shape& at) {
    Size count = 1;
    for (int i = 0; i < sliding.axes(); ++i) count *= sliding.taps_inside(i, at[i], count_padding);
    return count;
  };
  const Value counts = b.index_tensor(joined(sliding.counts(), {1}), taps, sum.dtype());
  return channels_first(b, b.cast(b.div(sum, counts), x.dtype()));
}

Value adaptive_average_pool(Builder& b, Value x, const Shape& output) {
  return b.cast(adaptive_pool(b, Op::kAdd, widen(b, x), output), x.dtype());
}

Value adaptive_max_pool(Builder& b, Value x, const Shape& output) {
  return adaptive_pool(b, Op::kMax, x, output);
}

Value image_to_columns(Builder& b, Value x, const Shape& kernel, const Window& window) {
  const Sliding sliding(b, image_of(x), {kernel, window});
  const Value windows = sliding.windows(channels_last(b, x), Scalar::from_int(x.dtype(), 0));
  const Shape rows = {x.size(0), product(sliding.counts()), x.size(1) * product(kernel)};
  return b.transpose(reinterpret(b, windows, rows), {0, 2, 1});
}

Value columns_to_image(Builder& b, Value columns, const Shape& image, const Shape& kernel,
                       const Window& window) {
  expect_rank(columns, 3, "the columns");
  const Sliding sliding(b, image, {kernel, window});
  const Shape planes = {columns.size(0), floor_div(columns.size(1), product(kernel))};
  const Shape taps = joined(kernel, sliding.counts());
  Shape padded = planes;
  std::vector<Value> positions;
  std::vector<int> axes = {0, 1};
  for (int i = 0; i < sliding.axes(); ++i) {
    padded.push_back(sliding.padded_size(i));
    positions.push_back(b.index_tensor(
        taps, [&](const Shape& at) { return sliding.position(i, at[sliding.axes() + i], at[i]); }));
    axes.push_back(attr::Indexing::kIndexed);
  }
  const Value updates = widen(b, b.reshape(columns, joined(planes, taps)));
  Value sum = b.scatter(b.fill(updates.dtype(), 0, padded), updates, positions, axes, Op::kAdd);
  for (int i = 0; i < sliding.axes(); ++i) sum = b.narrow(sum, i + 2, sliding.low_pad(i), image[i]);
  return b.cast(sum, columns.dtype());
}

}  // namespace graphc::ops
