// The arithmetic of Fourier transforms, on the GPU and on the host. A `V` is a number or a vector
// of them. An inverse transform is a forward one between two exchanges of the parts.
#pragma once

#include "graphc/routine.h"

namespace graphc {

template <typename V>
struct alignas(sizeof(V) <= 8 ? 2 * sizeof(V) : sizeof(V)) Complex {
  V re, im;

  GRAPHC_INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  GRAPHC_INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  template <typename Real>
  GRAPHC_INLINE Complex operator*(Complex<Real> z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  template <typename Real>
  GRAPHC_INLINE Complex scaled(Real factor) const {
    return {re * factor, im * factor};
  }
  GRAPHC_INLINE Complex conjugate() const { return {re, -im}; }
  GRAPHC_INLINE Complex exchanged() const { return {im, re}; }
  GRAPHC_INLINE Complex times_minus_i() const { return {im, -re}; }
};

// The radix of the next stage, or 0 if the length has no factor below 11. With the even ones last,
// the middle bin is a plain sum, as the first is, and so a real signal's is exactly real.
template <typename Index>
GRAPHC_INLINE constexpr int radix_for(Index length) {
  if (length % 7 == 0) return 7;
  if (length % 5 == 0) return 5;
  if (length % 3 == 0) return 3;
  return length % 4 == 0 ? 4 : length % 2 == 0 ? 2 : 0;
}

template <typename Index>
GRAPHC_INLINE bool has_only_radices(Index length) {
  while (length > 1 && radix_for(length) != 0) length /= radix_for(length);
  return length == 1;
}

// The cosine and sine of `steps` / kRadix of a turn.
template <int kRadix>
GRAPHC_INLINE Complex<double> turn_of(int steps) {
  const int at = steps % kRadix, folded = op::min(at, kRadix - at);
  Complex<double> z{-0.5, 0.86602540378443864676};
  if (kRadix == 5 && folded == 1) z = {0.30901699437494742410, 0.95105651629515357212};
  if (kRadix == 5 && folded == 2) z = {-0.80901699437494742410, 0.58778525229247312917};
  if (kRadix == 7 && folded == 1) z = {0.62348980185873353053, 0.78183148246802980871};
  if (kRadix == 7 && folded == 2) z = {-0.22252093395631440429, 0.97492791218182360702};
  if (kRadix == 7 && folded == 3) z = {-0.90096886790241912624, 0.43388373911755812048};
  return at == folded ? z : z.conjugate();
}

// A whole transform of 2, 3, 4, 5 or 7 numbers.
template <typename Real, int kRadix, typename V>
GRAPHC_INLINE void butterfly(Complex<V> (&x)[kRadix]) {
  const Complex<V> first = x[0];
  if constexpr (kRadix == 2) {
    x[0] = first + x[1];
    x[1] = first - x[1];
  } else if constexpr (kRadix == 4) {
    const Complex<V> even = first + x[2], odd = x[1] + x[3];
    const Complex<V> rest = first - x[2], turned = (x[1] - x[3]).times_minus_i();
    x[0] = even + odd;
    x[1] = rest + turned;
    x[2] = even - odd;
    x[3] = rest - turned;
  } else {
    constexpr int kPairs = kRadix / 2;
    Complex<V> sums[kPairs], differences[kPairs];
    GRAPHC_UNROLL
    for (int j = 1; j <= kPairs; ++j) {
      sums[j - 1] = x[j] + x[kRadix - j];
      differences[j - 1] = (x[j] - x[kRadix - j]).times_minus_i();
      x[0] = x[0] + sums[j - 1];
    }
    GRAPHC_UNROLL
    for (int k = 1; k <= kPairs; ++k) {
      Complex<V> even = first, odd{};
      GRAPHC_UNROLL
      for (int j = 1; j <= kPairs; ++j) {
        const Complex<double> turn = turn_of<kRadix>(j * k);
        even = even + sums[j - 1].scaled(Real(turn.re));
        odd = odd + differences[j - 1].scaled(Real(turn.im));
      }
      x[k] = even + odd;
      x[kRadix - k] = even - odd;
    }
  }
}

}  // namespace graphc
