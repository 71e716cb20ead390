// Stockham's algorithm, whose inner loop runs over neighbours that share a root. Short rows are
// interleaved, so that every stage has whole vectors.
#include "graphc/fourier.h"

#include "graphc/butterflies.h"
#include "graphc/vector_math.h"

namespace graphc::host {
namespace {

constexpr i64 kLongestInterleaved = 4096;
constexpr i64 kFewestInterleaved = 3;
constexpr i64 kGap = 48;  // between arrays, which would otherwise compete for the same cache sets

template <typename Real>
struct Lanes {
  static constexpr int kCount = sizeof(Floats) / sizeof(Real);
  using Vector [[gnu::vector_size(sizeof(Floats))]] = Real;
};

template <typename Real>
struct Numbers {
  Real* re;
  Real* im;

  static Numbers taken_from(Spare& spare, i64 count) {
    Real* first = spare.take<Real>(count + kGap);
    return {first, spare.take<Real>(count + kGap)};
  }

  template <typename V = Real>
  GRAPHC_INLINE Complex<V> at(i64 position) const {
    V parts[2];
    __builtin_memcpy(&parts[0], re + position, sizeof(V));
    __builtin_memcpy(&parts[1], im + position, sizeof(V));
    return {parts[0], parts[1]};
  }

  template <typename V>
  GRAPHC_INLINE void set(i64 position, Complex<V> z) const {
    const V real = z.re, imaginary = z.im;
    __builtin_memcpy(re + position, &real, sizeof(V));
    __builtin_memcpy(im + position, &imaginary, sizeof(V));
  }
};

// exp(-2 pi i * steps / length)
Complex<double> root_of(double steps, double length) {
  const double angle = -6.283185307179586476925 * (steps / length);
  return {op::cos(angle), op::sin(angle)};
}

// The first `count` of them. Most are products of two, which is far faster than a sine.
template <typename Real>
const Complex<Real>* roots_of(i64 length, i64 count, Spare& spare) {
  constexpr i64 kFine = 32;
  Complex<double> fine[kFine];
  for (i64 i = 0; i < op::min(kFine, count); ++i) fine[i] = root_of(i, length);
  Complex<Real>* roots = spare.take<Complex<Real>>(count);
  for (i64 first = 0; first < count; first += kFine) {
    const Complex<double> coarse = root_of(first, length);
    for (i64 i = 0; i < op::min(kFine, count - first); ++i) {
      const Complex<double> z = coarse * fine[i];
      roots[first + i] = {Real(z.re), Real(z.im)};
    }
  }
  return roots;
}

// `run` neighbours share each of the roots, which lie `done` apart. The last vector of a run may
// overlap the one before it.
template <int kRadix, typename V, typename Real>
void stage_of(Numbers<Real> from, Numbers<Real> to, i64 groups, i64 run, i64 done,
              const Complex<Real>* roots) {
  constexpr i64 kWidth = sizeof(V) / sizeof(Real);
  for (i64 group = 0; group < groups; ++group) {
    for (i64 next = 0; next < run; next += kWidth) {
      const i64 at = op::min(next, run - kWidth);
      Complex<V> x[kRadix];
      GRAPHC_UNROLL
      for (int r = 0; r < kRadix; ++r) x[r] = from.template at<V>(at + run * (group + r * groups));
      butterfly<Real>(x);
      GRAPHC_UNROLL
      for (int r = 0; r < kRadix; ++r) {
        to.set(at + run * (group * kRadix + r),
               r == 0 || groups == 1 ? x[r] : x[r] * roots[group * done * r]);
      }
    }
  }
}

template <int kRadix, typename Real>
void stage(Numbers<Real> from, Numbers<Real> to, i64 groups, i64 run, i64 done,
           const Complex<Real>* roots) {
  if (run < Lanes<Real>::kCount) return stage_of<kRadix, Real>(from, to, groups, run, done, roots);
  stage_of<kRadix, typename Lanes<Real>::Vector>(from, to, groups, run, done, roots);
}

// A complex transform of `width` interleaved rows. With a large prime factor it is a convolution
// with a chirp (Bluestein's algorithm), over a power of two.
template <typename Real>
class Transform {
 public:
  Transform(i64 length, Spare& spare) : length_(length), padded_(length) {
    if (!has_only_radices(length)) padded_ = i64{1} << (64 - __builtin_clzll(2 * length - 2));
    roots_ = roots_of<Real>(padded_, padded_, spare);
    if (padded_ != length) prepare_chirp(spare);
  }

  i64 padded() const { return padded_; }

  // The result is in `now` again, which may have traded places with `next`.
  void run(Numbers<Real>& now, Numbers<Real>& next, i64 width) const {
    if (padded_ == length_) return run_stages(now, next, width);
    const auto update = [&](i64 count, const auto& change) {
      for (i64 i = 0; i < count; ++i) {
        for (i64 at = i * width; at < (i + 1) * width; ++at) now.set(at, change(i, now.at(at)));
      }
    };
    using Number = Complex<Real>;
    update(padded_, [&](i64 i, Number z) { return i < length_ ? z * chirp_[i] : Number{}; });
    run_stages(now, next, width);
    update(padded_, [&](i64 i, Number z) { return (z * filter_.at(i)).exchanged(); });
    run_stages(now, next, width);
    update(length_, [&](i64 i, Number z) { return z.exchanged() * chirp_[i]; });
  }

 private:
  void prepare_chirp(Spare& spare) {
    chirp_ = spare.take<Complex<Real>>(length_);
    filter_ = Numbers<Real>::taken_from(spare, padded_);
    Spare lent = spare;
    Numbers<Real> now = Numbers<Real>::taken_from(lent, padded_);
    Numbers<Real> next = Numbers<Real>::taken_from(lent, padded_);
    for (i64 i = 0; i < padded_; ++i) now.set(i, Complex<Real>{});
    for (i64 i = 0, square = 0; i < length_; square = (square + 2 * i++ + 1) % (2 * length_)) {
      const Complex<double> z = root_of(square, 2 * length_);
      chirp_[i] = {Real(z.re), Real(z.im)};
      now.set(i, chirp_[i].conjugate());
      now.set((padded_ - i) % padded_, chirp_[i].conjugate());
    }
    run_stages(now, next, 1);
    for (i64 i = 0; i < padded_; ++i) filter_.set(i, now.at(i).scaled(1 / Real(padded_)));
  }

  void run_stages(Numbers<Real>& now, Numbers<Real>& next, i64 width) const {
    for (i64 done = 1; done < padded_;) {
      const int radix = radix_for(padded_ / done);
      const auto step = radix == 4   ? stage<4, Real>
                        : radix == 2 ? stage<2, Real>
                        : radix == 3 ? stage<3, Real>
                        : radix == 5 ? stage<5, Real>
                                     : stage<7, Real>;
      step(now, next, padded_ / done / radix, done * width, done, roots_);
      const Numbers<Real> filled = next;
      next = now;
      now = filled;
      done *= radix;
    }
  }

  i64 length_, padded_;
  const Complex<Real>* roots_;
  Complex<Real>* chirp_ = nullptr;
  Numbers<Real> filter_{};
};

// Real samples are taken in pairs, as half as many complex ones. This makes bins 0 to `half` of
// their transform.
template <typename V, typename Real>
void separate_pairs(Numbers<Real> from, Numbers<Real> to, i64 half, const Complex<Real>* roots) {
  constexpr i64 kWidth = sizeof(V) / sizeof(Real);
  for (i64 bin = 0; bin <= half; ++bin) {
    const Complex<V> z = from.template at<V>((bin < half ? bin : 0) * kWidth);
    const Complex<V> mirror = from.template at<V>((bin > 0 ? half - bin : 0) * kWidth).conjugate();
    to.set(bin * kWidth,
           (z + mirror + (z - mirror).times_minus_i() * roots[bin]).scaled(Real(0.5)));
  }
}

template <typename Real>
class FourierRun {
 public:
  FourierRun(const Fourier<Real>& job, Spare& spare)
      : job_(job),
        in_pairs_(job.sample_parts == 1 && !job.inverse && job.length % 2 == 0),
        length_(in_pairs_ ? job.length / 2 : job.length),
        width_(job.length <= kLongestInterleaved && job.rows >= kFewestInterleaved
                   ? Lanes<Real>::kCount
                   : 1),
        transform_(length_, spare),
        pair_roots_(in_pairs_ ? roots_of<Real>(job.length, length_ + 1, spare) : nullptr) {}

  void run(const Spare& spare) const {
    const i64 numbers = (transform_.padded() + 1) * width_;
    const i64 each = (4 * (numbers + kGap + 4) + 2 * job_.length) * sizeof(Real);
    spare.share(parts_of(job_.rows, width_), 4 * job_.rows * job_.length, each,
                [&](Spare own, i64 first, i64 end) {
                  Numbers<Real> now = Numbers<Real>::taken_from(own, numbers);
                  Numbers<Real> next = Numbers<Real>::taken_from(own, numbers);
                  Real* samples = own.take<Real>(2 * job_.length);
                  for (i64 group = first; group < end; ++group) {
                    run_group(group * width_, now, next, samples);
                  }
                });
  }

 private:
  void run_group(i64 first, Numbers<Real> now, Numbers<Real> next, Real* samples) const {
    const i64 rows = op::min(job_.rows - first, width_);
    for (i64 lane = 0; lane < width_; ++lane) {
      if (lane < rows) job_.read(job_.problem, first + lane, samples);
      put_row(samples, {now.re + lane, now.im + lane});
    }
    transform_.run(now, next, width_);
    if (in_pairs_) {
      const auto separate = width_ == 1 ? separate_pairs<Real, Real>
                                        : separate_pairs<typename Lanes<Real>::Vector, Real>;
      separate(now, next, length_, pair_roots_);
      now = next;
    }
    for (i64 lane = 0; lane < rows; ++lane) {
      take_row({now.re + lane, now.im + lane},
               job_.out + (first + lane) * job_.bins * job_.bin_parts);
    }
  }

  void put_row(Real* samples, Numbers<Real> to) const {
    const i64 width = width_, length = length_;
    for (i64 i = job_.samples * job_.sample_parts; i < job_.length * job_.sample_parts; ++i) {
      samples[i] = 0;
    }
    if (job_.inverse) to = {to.im, to.re};
    if (in_pairs_ || job_.sample_parts == 2) {
      for (i64 i = 0; i < length; ++i)
        to.set(i * width, Complex<Real>{samples[2 * i], samples[2 * i + 1]});
    } else {
      for (i64 i = 0; i < length; ++i) to.set(i * width, Complex<Real>{samples[i], 0});
    }
  }

  void take_row(Numbers<Real> from, Real* out) const {
    const i64 width = width_, length = job_.length, bins = job_.bins;
    const i64 held = in_pairs_ ? length_ + 1 : length;  // the others mirror these
    if (job_.inverse) from = {from.im, from.re};
    const auto bin = [&](i64 i) {
      return i < held ? from.at(i * width) : from.at((length - i) * width).conjugate();
    };
    if (job_.bin_parts == 1) {
      for (i64 i = 0; i < bins; ++i) out[i] = bin(i).re;
      return;
    }
    for (i64 i = 0; i < bins; ++i) reinterpret_cast<Complex<Real>*>(out)[i] = bin(i);
    if (job_.sample_parts == 2) return;
    // The phase of a real bin must not depend on rounding.
    out[1] = 0;
    if (length % 2 == 0 && length / 2 < bins) out[length + 1] = 0;
  }

  const Fourier<Real>& job_;
  bool in_pairs_;
  i64 length_;  // of the complex transform
  i64 width_;
  Transform<Real> transform_;
  const Complex<Real>* pair_roots_;
};

}  // namespace

template <typename Real>
void Fourier<Real>::run(Spare spare) const {
  const FourierRun<Real> plan(*this, spare);
  plan.run(spare);
}

template struct Fourier<float>;
template struct Fourier<double>;

}  // namespace graphc::host
