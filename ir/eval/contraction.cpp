// Matmul, and convolution as a matmul of image patches.
#include <algorithm>

#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"

namespace graphc::eval {
namespace {

constexpr int64_t kRowBlock = 32;  // rows that share one pass over the right operand

template <typename Lane>
using Sum = std::conditional_t<std::is_integral_v<Lane>, int64_t, double>;

// Adds kTerms products to each sum of a row. So few terms lose next to nothing in the lane's own
// type, in which they vectorize better.
template <int kTerms, typename Lane>
void add_terms(const Lane* a, const Lane* b, int64_t columns, Sum<Lane>* __restrict sums) {
  for (int64_t column = 0; column < columns; ++column) {
    Wrapping<Lane> partial = 0;
    for (int k = 0; k < kTerms; ++k) {
      partial += static_cast<Wrapping<Lane>>(a[k]) * b[k * columns + column];
    }
    sums[column] = combine<Sum<Lane>>(Op::kAdd, sums[column], partial);
  }
}

// a[rows, depth] by b[depth, columns].
template <typename Lane>
std::vector<Sum<Lane>> multiply(const Lane* a, const Lane* b, int64_t rows, int64_t depth,
                                int64_t columns) {
  constexpr int kTerms = 8;
  std::vector<Sum<Lane>> sums(rows * columns);
  for (int64_t k = 0; k < depth;) {
    const bool whole = k + kTerms <= depth;
    const auto add = whole ? add_terms<kTerms, Lane> : add_terms<1, Lane>;
    for (int64_t row = 0; row < rows; ++row) {
      add(a + row * depth + k, b + k * columns, columns, sums.data() + row * columns);
    }
    k += whole ? kTerms : 1;
  }
  return sums;
}

template <typename Lane>
void matmul_in(const Tensor& a, const Tensor& b, Tensor& result) {
  const int64_t rows = a.shape()[a.shape().size() - 2];
  const int64_t depth = a.shape().back();
  const int64_t columns = b.shape().back();
  std::vector<Lane> left(std::min(kRowBlock, rows) * depth);
  std::vector<Lane> right(depth * columns);
  for (int64_t batch = 0; batch < result.element_count() / (rows * columns); ++batch) {
    load(b, batch * depth * columns, depth * columns, right.data());
    for (int64_t row = 0; row < rows; row += kRowBlock) {
      const int64_t count = std::min(kRowBlock, rows - row);
      load(a, (batch * rows + row) * depth, count * depth, left.data());
      const auto sums = multiply(left.data(), right.data(), count, depth, columns);
      store(sums.data(), result, (batch * rows + row) * columns, count * columns);
    }
  }
}

// Finds the input pixels under the kernel, for one output pixel after another.
class Windows {
 public:
  static constexpr int64_t kOutside = -1;

  Windows(const Tensor& x, const Tensor& weight, const Tensor& result, const attr::Conv& attributes,
          const Extents& low_pads)
      : attributes_(attributes),
        low_pads_(low_pads),
        image_(x.shape().begin() + 1, x.shape().end() - 1),
        kernel_(weight.shape().begin() + 1, weight.shape().end() - 1),
        outputs_(result.shape().begin(), result.shape().end() - 1),
        output_(outputs_.size()) {}

  // The input pixel under each tap, for each of the next `count` output pixels.
  Extents next(int64_t count) {
    Extents pixels;
    Extents tap(kernel_.size());
    for (int64_t i = 0; i < count; ++i) {
      do {
        pixels.push_back(pixel_under(tap));
      } while (advance(tap, kernel_));
      advance(output_, outputs_);
    }
    return pixels;
  }

 private:
  int64_t pixel_under(const Extents& tap) const {
    int64_t pixel = output_[0];
    for (size_t axis = 0; axis < image_.size(); ++axis) {
      const int64_t at = output_[axis + 1] * attributes_.strides[axis] +
                         tap[axis] * attributes_.dilations[axis] - low_pads_[axis];
      if (at < 0 || at >= image_[axis]) return kOutside;
      pixel = pixel * image_[axis] + at;
    }
    return pixel;
  }

  const attr::Conv& attributes_;
  const Extents& low_pads_;
  Extents image_;
  Extents kernel_;
  Extents outputs_;  // batch, then spatial
  Extents output_;
};

// w[groups * filters, depth] as [groups, depth, filters].
template <typename Lane>
std::vector<Lane> transposed_filters(const Tensor& weight, int64_t filters, int64_t depth) {
  const std::vector<Lane> given = load_all<Lane>(weight);
  std::vector<Lane> transposed(given.size());
  for (int64_t filter = 0; filter < weight.shape().front(); ++filter) {
    Lane* column = transposed.data() + filter / filters * depth * filters + filter % filters;
    for (int64_t k = 0; k < depth; ++k) column[k * filters] = given[filter * depth + k];
  }
  return transposed;
}

template <typename Lane>
void conv_in(const Tensor& x, const Tensor& weight, int64_t groups, Windows& windows,
             Tensor& result) {
  const int64_t outputs = weight.shape().front();
  const int64_t filters = outputs / groups;
  const int64_t channels = weight.shape().back();
  const int64_t depth = weight.element_count() / outputs;
  const int64_t rows = result.element_count() / outputs;
  const std::vector<Lane> image = load_all<Lane>(x);
  const std::vector<Lane> right = transposed_filters<Lane>(weight, filters, depth);
  std::vector<Lane> patches(kRowBlock * depth);
  for (int64_t first = 0; first < rows; first += kRowBlock) {
    const int64_t count = std::min(kRowBlock, rows - first);
    const Extents pixels = windows.next(count);
    for (int64_t group = 0; group < groups; ++group) {
      Lane* patch = patches.data();
      for (const int64_t pixel : pixels) {
        patch = pixel == Windows::kOutside
                    ? std::fill_n(patch, channels, 0)
                    : std::copy_n(&image[(pixel * groups + group) * channels], channels, patch);
      }
      const auto sums =
          multiply(patches.data(), &right[group * depth * filters], count, depth, filters);
      for (int64_t row = 0; row < count; ++row) {
        store(&sums[row * filters], result, (first + row) * outputs + group * filters, filters);
      }
    }
  }
}

// Products of u64 and of i64 wrap to the same bits, so three lanes do.
template <typename Visitor>
void with_product_lane(DType dtype, const Visitor& visit) {
  if (dtype == DType::kF64) return visit(double{});
  return is_float(dtype) ? visit(float{}) : visit(int64_t{});
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, Tensor& result) {
  with_product_lane(result.dtype(), [&]<typename Lane>(Lane) { matmul_in<Lane>(a, b, result); });
}

void conv(const Tensor& x, const Tensor& weight, const attr::Conv& attributes,
          const Extents& low_pads, Tensor& result) {
  if (weight.element_count() == 0) return;
  Windows windows(x, weight, result, attributes, low_pads);
  with_product_lane(result.dtype(), [&]<typename Lane>(Lane) {
    conv_in<Lane>(x, weight, attributes.groups, windows, result);
  });
}

}  // namespace graphc::eval
