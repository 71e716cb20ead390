// Pools regions of channels-last images, on the GPU and on the host. A bin's samples are placed
// once for many channels, which are read in vectors.
#pragma once

#include "graphc/routine.h"
#ifdef __CUDACC__
#include "graphc/vector.cuh"
#else
#include "graphc/parallel.h"
#include "graphc/vector.h"
#endif

namespace graphc {

// The samples of one bin along one axis.
template <typename Real, typename Index, int kSamples>
class BinAxis {
 public:
  // The two pixels around a sample, and the weight of the second.
  struct Taps {
    bool inside;
    Index low, high;
    Real weight;
  };

  GRAPHC_INLINE BinAxis(Real region_start, Real size, Index bin, Index extent)
      : start_(region_start + Real(bin) * size), size_(size), extent_(extent) {
    if constexpr (kSamples == 0) {
      count_ = size > 0 ? op::ceil(size) : 0;
      // Samples are over half a pixel apart, so few of a huge bin's can lie in the image.
      const Real most = 2 * Real(extent) + 8;
      if (count_ > most && start_ < -4) skipped_ = op::floor((-3 - start_) / (size / count_));
      const Real left = count_ - skipped_;
      visited_ = left > most ? Index(most) : left > 0 ? Index(left) : count_ > 0;
    }
  }

  GRAPHC_INLINE Real count() const { return count_; }
  GRAPHC_INLINE Index visited() const { return visited_; }

  GRAPHC_INLINE Taps taps(Index sample) const {
    const Real number = kSamples == 0 ? skipped_ + Real(sample) : Real(sample);
    Real at = start_ + (number + Real(0.5)) * size_ / count_;
    const bool inside = (at >= -1) & (at <= Real(extent_)) & (extent_ > 0);
    at = inside & (at > 0) ? at : 0;
    const Index low = op::min(Index(at), extent_ - 1);
    const bool is_last = low == extent_ - 1;
    return {inside, low, low + !is_last, is_last ? 0 : at - Real(low)};
  }

 private:
  Real start_, size_;
  Index extent_;
  Real count_ = kSamples, skipped_ = 0;
  Index visited_ = kSamples;
};

// Pools kVectors vectors of channels, which start at `channel` and lie `stride` apart.
template <int kWidth, int kVectors, typename Problem, typename Index>
GRAPHC_INLINE void pool_bin(const Problem& problem, Index bin, Index channel, Index stride) {
  using Real = typename Problem::Real;
  using Element = typename Problem::Element;
  using Axis = BinAxis<Real, Index, Problem::kSamples>;
  const Index channels = problem.channels(), columns = problem.columns(), rows = problem.rows();
  const Index region = bin / columns / rows;
  const Index image =
      op::checked_index(u64(problem.image(region)), problem.images(), problem.fault);
  const auto box = problem.region(region);
  const Axis down(box[0], box[2], bin / columns % rows, problem.height());
  const Axis across(box[1], box[3], bin % columns, problem.width());
  const Real count = down.count() * across.count();
  const Element* pixels =
      problem.pixels() + (image * problem.height() * problem.width() * channels + channel);

  Vec<Real, kWidth> totals[kVectors];
  GRAPHC_UNROLL
  for (auto& total : totals)
    total = splat<kWidth>(Problem::kTakesLargest && count > 0 ? -Real(op::infinity()) : Real(0));
  const auto add = [&](Index y, Index x, Real weight) {
    const Element* pixel = pixels + (y * problem.width() + x) * channels;
    GRAPHC_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vec<Element, kWidth> values = load<kWidth>(pixel + vector * stride);
      Vec<Real, kWidth>& total = totals[vector];
      GRAPHC_EACH_LANE
      for (int lane = 0; lane < kWidth; ++lane) {
        total[lane] = Problem::kTakesLargest
                          ? op::max<Real>(total[lane], weight * Real(values[lane]))
                          : op::multiply_add<Real>(weight, Real(values[lane]), total[lane]);
      }
    }
  };
  bool any_outside = false;
  for (Index i = 0; i < down.visited() && image >= 0; ++i) {
    const typename Axis::Taps y = down.taps(i);
    for (Index j = 0; j < across.visited(); ++j) {
      const typename Axis::Taps x = across.taps(j);
      any_outside |= !(y.inside & x.inside);
      if (!(y.inside & x.inside)) continue;
      add(y.low, x.low, (1 - y.weight) * (1 - x.weight));
      add(y.low, x.high, (1 - y.weight) * x.weight);
      add(y.high, x.low, y.weight * (1 - x.weight));
      add(y.high, x.high, y.weight * x.weight);
    }
  }

  const Real scale = count > 0 ? 1 / count : 0;
  GRAPHC_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    Vec<Element, kWidth> result;
    GRAPHC_EACH_LANE
    for (int lane = 0; lane < kWidth; ++lane) {
      const Real total = totals[vector][lane];
      result[lane] = Element(!Problem::kTakesLargest ? total * scale
                             : any_outside           ? op::max<Real>(total, 0)
                                                     : total);
    }
    store(problem.out + (bin * channels + channel + vector * stride), result);
  }
}

#ifdef __CUDACC__

// Neighbouring threads take neighbouring vectors. kWidth * kVectors divides the channels.
template <int kThreads, int kWidth, int kVectors, typename Problem>
__device__ void pool_regions(const Problem& problem) {
  using Index = typename Problem::Index;
  const Index stride = problem.channels() / kVectors, threads = stride / kWidth;
  const Index item = Index(blockIdx.x) * kThreads + threadIdx.x;
  assume_nonnegative(item);
  if (item >= problem.bins() * threads) return;
  pool_bin<kWidth, kVectors>(problem, item / threads, item % threads * kWidth, stride);
}

#else

template <typename Problem>
void pool_regions(const Problem& problem) {
  constexpr int kVectors = 8, kTaps = 16;
  const i64 channels = problem.channels();
  share_among_threads(problem.bins(), problem.bins() * channels * kTaps, [=](i64 first, i64 end) {
    for (i64 bin = first; bin < end; ++bin) {
      i64 at = 0;
      for (; at + kVectors * kLanes <= channels; at += kVectors * kLanes)
        pool_bin<kLanes, kVectors>(problem, bin, at, i64{kLanes});
      for (; at + kLanes <= channels; at += kLanes) pool_bin<kLanes, 1>(problem, bin, at, i64{0});
      for (; at < channels; ++at) pool_bin<1, 1>(problem, bin, at, i64{0});
    }
  });
}

#endif

}  // namespace graphc
