// Finding, suppression, Fourier transforms and region pooling, each in its plainest form.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "core/support/error.h"
#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"

namespace graphc::eval {
namespace {

using Numbers = std::vector<std::complex<double>>;

float overlap(const float* a, const float* b) {
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(height > 0 && width > 0)) return -std::numeric_limits<float>::infinity();
  return height * width / (area(a) + area(b) - height * width);
}

std::complex<double> half_turns(double count) {
  return std::polar(1.0, std::numbers::pi * count);
}

// A forward transform whose length is a power of two.
Numbers by_halves(Numbers x) {
  const size_t half = x.size() / 2;
  Numbers roots(half), next(x.size());
  for (size_t i = 0; i < half; ++i) roots[i] = half_turns(-double(i) / double(half));
  for (size_t done = 1; done <= half; done *= 2, x.swap(next)) {
    for (size_t j = 0; j < half; ++j) {
      const size_t k = j % done;
      const std::complex<double> turned = x[j + half] * roots[k * (half / done)];
      next[2 * j - k] = x[j] + turned;
      next[2 * j - k + done] = x[j] - turned;
    }
  }
  return x;
}

// Since 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution with a chirp.
class AnyLength {
 public:
  AnyLength(size_t length, bool inverse) : chirp_(length), filter_(std::bit_ceil(2 * length)) {
    for (size_t i = 0; i < length; ++i) {
      chirp_[i] = half_turns((inverse ? 1 : -1) * double(i * i % (2 * length)) / double(length));
      filter_[i] = filter_[(filter_.size() - i) % filter_.size()] = std::conj(chirp_[i]);
    }
    filter_ = by_halves(std::move(filter_));
  }

  Numbers operator()(Numbers x) const {
    for (size_t i = 0; i < x.size(); ++i) x[i] *= chirp_[i];
    x.resize(filter_.size());
    x = by_halves(std::move(x));
    for (size_t i = 0; i < x.size(); ++i) x[i] = std::conj(x[i] * filter_[i]);
    x = by_halves(std::move(x));
    x.resize(chirp_.size());
    for (size_t i = 0; i < x.size(); ++i)
      x[i] = std::conj(x[i]) * chirp_[i] / double(filter_.size());
    return x;
  }

 private:
  Numbers chirp_;
  Numbers filter_;
};

struct Tap {
  int64_t pixel;
  double weight;
};

// Of one bin along one axis.
struct Samples {
  double count = 0;
  bool any_outside = false;
  std::vector<Tap> taps;  // two for each sample that is inside
};

template <typename Real>
Samples samples_of(Real region_start, Real size, int64_t bin, int64_t extent, int64_t given) {
  const Real start = region_start + Real(bin) * size;
  const Real count = given > 0 ? Real(given) : size > 0 ? std::ceil(size) : 0;
  // However large a bin is, only about two samples for each pixel are inside.
  const Real skipped = given == 0 && start < -4 ? std::floor((-3 - start) / (size / count)) : 0;
  const int64_t most = given > 0 ? given : 2 * extent + 8;
  Samples samples{count};
  for (int64_t i = 0; i < most && skipped + Real(i) < count; ++i) {
    const Real point = start + (skipped + Real(i) + Real(0.5)) * size / count;
    if (!(point >= -1 && point <= Real(extent)) || extent == 0) continue;
    const Real at = std::clamp<Real>(point, 0, Real(extent - 1));
    const auto low = static_cast<int64_t>(at);
    samples.taps.push_back({low, 1 - double(at - Real(low))});
    samples.taps.push_back({std::min(low + 1, extent - 1), at - Real(low)});
  }
  samples.any_outside = double(samples.taps.size()) < 2 * samples.count;
  return samples;
}

}  // namespace

void find(const Tensor& chosen, Tensor& result) {
  int64_t* out = result.mutable_data<int64_t>();
  const int64_t* const end = out + result.element_count();
  std::fill_n(out, result.element_count(), -1);
  const std::vector<int64_t> flags = load_all<int64_t>(chosen);
  for (int64_t i = 0; i < std::ssize(flags) && out < end; ++i) {
    if (flags[i] != 0) *out++ = i;
  }
}

void suppress(std::span<const Tensor> operands, Tensor& result) {
  const Tensor& scores = operands[1];
  const int64_t classes = scores.shape()[1], count = scores.shape()[2], limit = result.shape()[2];
  const std::vector<float> boxes = load_all<float>(operands[0]);
  const std::vector<int64_t> candidates = load_all<int64_t>(operands[2]);
  const float most = load_all<float>(operands[3])[0];
  Tensor order = Tensor::zeros(DType::kI64, scores.shape());
  sort(scores, true, order);
  for (int64_t row = 0; row < result.element_count() / limit; ++row) {
    const auto box = [&](int64_t at) { return &boxes[4 * (row / classes * count + at)]; };
    std::vector<int64_t> kept;
    for (int64_t rank = 0; rank < count && std::ssize(kept) < limit; ++rank) {
      const int64_t at = order.mutable_data<int64_t>()[row * count + rank];
      const auto hides = [&](int64_t other) { return overlap(box(at), box(other)) > most; };
      if (candidates[row * count + at] != 0 && std::ranges::none_of(kept, hides))
        kept.push_back(at);
    }
    kept.resize(limit, -1);
    store(kept.data(), result, row * limit, limit);
  }
}

void fourier(const Tensor& x, int64_t length, bool inverse, Tensor& result) {
  const int64_t samples = x.shape().end()[-2], parts = x.shape().back();
  const int64_t bins = result.shape().end()[-2], bin_parts = result.shape().back();
  const std::vector<double> given = load_all<double>(x);
  const AnyLength transform(length, inverse);
  for (int64_t row = 0; row < result.element_count() / (bins * bin_parts); ++row) {
    Numbers z(samples);
    for (int64_t i = 0; i < samples; ++i) {
      const double* sample = &given[(row * samples + i) * parts];
      z[i] = {sample[0], parts == 2 ? sample[1] : 0};
    }
    z = transform(std::move(z));
    for (int64_t i = 0; i < bins; ++i) {
      const double both[] = {z[i].real(), parts == 1 && 2 * i % length == 0 ? 0 : z[i].imag()};
      store(both, result, (row * bins + i) * bin_parts, bin_parts);
    }
  }
}

void pool_regions(std::span<const Tensor> operands, const attr::PoolRegions& pool, Tensor& result) {
  const Extents& shape = operands[0].shape();
  const int64_t rows = result.shape()[1], columns = result.shape()[2], channels = shape[3];
  const std::vector<double> pixels = load_all<double>(operands[0]);
  const std::vector<double> regions = load_all<double>(operands[1]);
  const std::vector<int64_t> images = load_all<int64_t>(operands[2]);
  const bool sums = pool.combiner == Op::kAdd;
  for (int64_t bin = 0; bin < result.element_count() / channels; ++bin) {
    const int64_t region = bin / (rows * columns), image = images[region];
    if (image < 0 || image >= shape[0]) {
      throw InputError("index {} is out of range for an axis of size {}", image, shape[0]);
    }
    const auto along = [&](int axis, int64_t at) {
      const double start = regions[4 * region + axis], size = regions[4 * region + 2 + axis];
      return result.dtype() == DType::kF64
                 ? samples_of(start, size, at, shape[1 + axis], pool.samples)
                 : samples_of<float>(start, size, at, shape[1 + axis], pool.samples);
    };
    const Samples down = along(0, bin / columns % rows), across = along(1, bin % columns);
    const double count = down.count * across.count;
    if (!(count > 0)) continue;
    const bool from_zero = sums || down.any_outside || across.any_outside;
    std::vector<double> totals(channels, from_zero ? 0 : -std::numeric_limits<double>::infinity());
    for (const Tap y : down.taps) {
      for (const Tap x : across.taps) {
        const double* pixel =
            &pixels[((image * shape[1] + y.pixel) * shape[2] + x.pixel) * channels];
        const double weight = y.weight * x.weight / (sums ? count : 1);
        for (int64_t i = 0; i < channels; ++i) {
          totals[i] = combine(pool.combiner, totals[i], weight * pixel[i]);
        }
      }
    }
    store(totals.data(), result, bin * channels, channels);
  }
}

}  // namespace graphc::eval
