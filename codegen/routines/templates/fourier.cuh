// Fourier transforms by Stockham's algorithm, at two levels. A launch is one step of it over global
// memory, with a radix of hundreds, and a block takes that step for a few columns in shared memory.
// A short transform is one such step.
#pragma once

#include "graphc/butterflies.h"

namespace graphc {

// exp(-i pi * halves)
__device__ inline Complex<float> root_at(float halves) {
  Complex<float> z;
  sincospif(-halves, &z.im, &z.re);
  return z;
}
__device__ inline Complex<double> root_at(double halves) {
  Complex<double> z;
  sincospi(-halves, &z.im, &z.re);
  return z;
}

__device__ constexpr int largest_prime_of(int number) {
  int prime = 1;
  while (number > 1) {
    for (++prime; number % prime == 0;) number /= prime;
  }
  return prime;
}

// `width` columns of `length` numbers, and as much room again for the next stage.
template <typename Real, int kThreads>
struct FourierTile {
  Complex<Real>* now;
  Complex<Real>* next;
  unsigned length, width;

  __device__ FourierTile(unsigned length, unsigned width) : length(length), width(width) {
    extern __shared__ __align__(16) unsigned char fourier_memory[];
    now = reinterpret_cast<Complex<Real>*>(fourier_memory);
    next = now + width * pitch();
  }

  __device__ unsigned pitch() const { return length | 1; }

  // `groups` is length / kRadix, and `done` the product of the earlier stages' radices.
  template <int kRadix>
  __device__ __forceinline__ void stage(unsigned groups, unsigned done) {
    __syncthreads();
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < width * groups; item += kThreads) {
      const unsigned start = item / groups * pitch(), j = item % groups, k = j % done;
      Complex<Real> x[kRadix];
#pragma unroll
      for (int r = 0; r < kRadix; ++r) x[r] = now[start + j + r * groups];
      if (done > 1) {
        Complex<Real> roots[kRadix];
        roots[1] = root_at(Real(2 * k) / Real(kRadix * done));
#pragma unroll
        for (int r = 2; r < kRadix; ++r) roots[r] = roots[r / 2] * roots[r - r / 2];
#pragma unroll
        for (int r = 1; r < kRadix; ++r) x[r] = x[r] * roots[r];
      }
      butterfly<Real>(x);
#pragma unroll
      for (int r = 0; r < kRadix; ++r) next[start + (j - k) * kRadix + k + r * done] = x[r];
    }
    trade_places();
  }

  // For a prime without a butterfly. Each result is a polynomial in its root.
  template <int kPrime>
  __device__ __forceinline__ void plain_stage(unsigned groups, unsigned done) {
    __syncthreads();
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < width * length; item += kThreads) {
      const unsigned start = item / length * pitch(), at = item % length, span = kPrime * done;
      const Complex<Real>* terms = now + start + at / span * done + at % done;
      const Complex<Real> root = root_at(Real(2 * (at % span)) / Real(span));
      Complex<Real> sum = terms[(kPrime - 1) * groups];
#pragma unroll 4
      for (int r = kPrime - 2; r >= 0; --r) {
        const Complex<Real> term = terms[r * groups];
        sum = {op::multiply_add(sum.re, root.re, op::multiply_add(-sum.im, root.im, term.re)),
               op::multiply_add(sum.re, root.im, op::multiply_add(sum.im, root.re, term.im))};
      }
      next[start + at] = sum;
    }
    trade_places();
  }

  __device__ void trade_places() {
    Complex<Real>* const filled = next;
    next = now;
    now = filled;
  }

  template <int kLength, int kDone = 1>
  __device__ __forceinline__ void transform() {
    if constexpr (constexpr int kPrime = largest_prime_of(kLength / kDone); kPrime > 7) {
      plain_stage<kPrime>(kLength / kPrime, kDone);
      transform<kLength, kDone * kPrime>();
    } else if constexpr (kDone < kLength) {
      constexpr int kRadix = radix_for(kLength / kDone);
      stage<kRadix>(kLength / kRadix, kDone);
      transform<kLength, kDone * kRadix>();
    }
  }

  // For a length of 2 ^ bits.
  __device__ __forceinline__ void transform(int bits) {
    if (bits % 2 == 1) stage<2>(1u << (bits - 1), 1);
#pragma unroll 1
    for (int done = bits % 2; done < bits; done += 2) stage<4>(1u << (bits - 2), 1u << done);
  }

  // For any length that has only radices.
  __device__ __forceinline__ void transform_by_radices() {
#pragma unroll 1
    for (unsigned done = 1, radix; done < length; done *= radix) {
      radix = radix_for(length / done);
      if (radix == 2) stage<2>(length / 2, done);
      if (radix == 3) stage<3>(length / 3, done);
      if (radix == 4) stage<4>(length / 4, done);
      if (radix == 5) stage<5>(length / 5, done);
      if (radix == 7) stage<7>(length / 7, done);
    }
  }

  // Calls `visit(slot, row, column, place in the column)` for each of this block's numbers.
  // Neighbouring threads go along a column or across them, whichever is the order in memory.
  template <typename Index, typename Visit>
  __device__ __forceinline__ void for_each(Index columns, bool along_columns, const Visit& visit) {
#pragma unroll 2
    for (unsigned item = threadIdx.x; item < width * length; item += kThreads) {
      const unsigned own = along_columns ? item / length : item % width;
      const unsigned r = along_columns ? item % length : item / width;
      const Index column = Index(blockIdx.x) * Index(width) + Index(own);
      visit(now[own * pitch() + r], column / columns, column % columns, Index(r));
    }
  }

  // This block's part of one launch's step. Each of `rows` has `columns` columns, and `done` is the
  // product of the earlier launches' radices.
  template <typename Index, typename Load, typename Transform, typename Store>
  __device__ __forceinline__ void step(Index rows, Index columns, Index done, const Load& load,
                                       const Transform& transform, const Store& store) {
    if (Index(blockIdx.x) * Index(width) >= rows * columns) return;
    for_each(columns, columns == 1, [&](Complex<Real>& slot, Index row, Index j, Index r) {
      Complex<Real> z = row < rows ? load(row, j + r * columns) : Complex<Real>{};
      if (done > 1) z = z * root_at(2 * Real(j % done * r) / Real(done * Index(length)));
      slot = z;
    });
    transform();
    __syncthreads();
    for_each(columns, done == 1, [&](const Complex<Real>& slot, Index row, Index j, Index r) {
      if (row < rows) store(row, (j - j % done) * Index(length) + j % done + r * done, slot);
    });
  }
};

template <typename Problem, typename Index>
__device__ inline Complex<typename Problem::Real> read_sample(const Problem& problem, Index row,
                                                              Index at) {
  if (at >= problem.samples()) return {};
  const auto parts = problem.sample(row, at);
  Complex<typename Problem::Real> z{parts[0], 0};
  if constexpr (Problem::kSampleParts == 2) z.im = parts[1];
  return Problem::kInverse ? z.exchanged() : z;
}

template <typename Problem, typename Index, typename Real>
__device__ inline void write_bin(const Problem& problem, Index row, Index at, Complex<Real> z) {
  if (at >= problem.bins()) return;
  if (Problem::kInverse) z = z.exchanged();
  // The phase of a real bin must not depend on rounding.
  if (Problem::kSampleParts == 1 && (at == 0 || at == problem.length() - at)) z.im = 0;
  if constexpr (Problem::kBinParts == 2)
    reinterpret_cast<Complex<Real>*>(problem.out)[row * problem.bins() + at] = z;
  else
    problem.out[row * problem.bins() + at] = z.re;
}

// For a known length without large prime factors. There is a launch for each radix, and a block
// takes as many columns as make kTile numbers.
template <int kThreads, int kTile, int kPhase, i64 kDone, int kRadix, int... kLater,
          typename Problem>
__device__ __forceinline__ void fourier_from(const Problem& problem) {
  using Index = typename Problem::Index;
  using Number = Complex<typename Problem::Real>;
  constexpr Index kColumns = kDone * (i64(1) * ... * kLater), kLength = kColumns * kRadix;
  if constexpr (sizeof...(kLater) > 0) {
    if (problem.phase() > kPhase)
      return fourier_from<kThreads, kTile, kPhase + 1, kDone * kRadix, kLater...>(problem);
  }
  Number* const spare = static_cast<Number*>(problem.spare());
  const auto half = [&](int launch) { return spare + launch % 2 * i64(problem.rows()) * kLength; };
  FourierTile<typename Problem::Real, kThreads> tile(kRadix, kTile / kRadix);
  tile.step(
      problem.rows(), kColumns, Index(kDone),
      [&](Index row, Index at) {
        return kPhase == 0 ? read_sample(problem, row, at) : half(kPhase + 1)[row * kLength + at];
      },
      [&] { tile.template transform<kRadix>(); },
      [&](Index row, Index at, Number z) {
        if (sizeof...(kLater) == 0)
          write_bin(problem, row, at, z);
        else
          half(kPhase)[row * kLength + at] = z;
      });
}

template <int kThreads, int kTile, int... kRadices, typename Problem>
__device__ void fourier(const Problem& problem) {
  fourier_from<kThreads, kTile, 0, 1, kRadices...>(problem);
}

// For any length, as a convolution with a chirp (Bluestein's algorithm), over a power of two. The
// first half of the launches transforms the rows, and the chirp as one more; the second transforms
// their products back. A half is one launch if a tile holds it, or else one for each kStepBits.
template <int kThreads, int kTileBits, int kStepBits, typename Problem>
__device__ void fourier_by_convolution(const Problem& problem) {
  using Index = typename Problem::Index;
  using Real = typename Problem::Real;
  using Number = Complex<Real>;
  const Index length = problem.length(), rows = problem.rows();
  const int bits = max(64 - __clzll(2 * i64(length) - 2), 2);
  const Index padded = Index(1) << bits;
  const int steps = bits <= kTileBits ? 1 : parts_of(bits, kStepBits);
  const int phase = problem.phase(), step = phase % steps;
  const int done_bits = bits * step / steps, radix_bits = bits * (step + 1) / steps - done_bits;
  Number* const spare = static_cast<Number*>(problem.spare());
  const Number* const from = spare + (phase + 1) % 2 * i64(rows + 1) * padded;
  Number* const to = spare + phase % 2 * i64(rows + 1) * padded;
  const auto chirp = [&](Index at) {
    return root_at(Real(u64(at) * u64(at) % (2 * u64(length))) / Real(length));
  };

  FourierTile<Real, kThreads> tile(1u << radix_bits, 1u << (kTileBits - radix_bits));
  tile.step(
      rows + (phase < steps), Index(1) << (bits - radix_bits), Index(1) << done_bits,
      [&](Index row, Index at) -> Number {
        if (phase > 0) {
          const Number z = from[row * padded + at];
          return phase == steps ? (z * from[rows * padded + at]).exchanged() : z;
        }
        if (row == rows) at = op::min(at, padded - at);
        if (at >= length) return {};
        const Number root = chirp(at);
        return row == rows ? root.conjugate() : read_sample(problem, row, at) * root;
      },
      [&] { tile.transform(radix_bits); },
      [&](Index row, Index at, Number z) {
        if (phase + 1 < 2 * steps)
          to[row * padded + at] = z;
        else if (at < problem.bins())
          write_bin(problem, row, at, (z.exchanged() * chirp(at)).scaled(1 / Real(padded)));
      });
}

// For a length that only the run knows. A short one may need no convolution, and one launch.
template <int kThreads, int kTileBits, int kStepBits, typename Problem>
__device__ void fourier_of_any_length(const Problem& problem) {
  using Index = typename Problem::Index;
  using Real = typename Problem::Real;
  constexpr unsigned kTile = 1u << kTileBits;
  if (problem.length() > kTile || !has_only_radices(unsigned(problem.length()))) {
    return fourier_by_convolution<kThreads, kTileBits, kStepBits>(problem);
  }
  if (problem.phase() > 0) return;
  const auto length = unsigned(problem.length());
  FourierTile<Real, kThreads> tile(length, kTile / max(length, 4u));
  tile.step(
      problem.rows(), Index(1), Index(1),
      [&](Index row, Index at) { return read_sample(problem, row, at); },
      [&] { tile.transform_by_radices(); },
      [&](Index row, Index at, Complex<Real> z) { write_bin(problem, row, at, z); });
}

}  // namespace graphc
