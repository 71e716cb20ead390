// The target's vector of floats, and exp, erf and tanh in forms that vectorize: no calls and no
// branches. The coefficients are minimax fits. Relative errors stay below 4e-7, and NaN,
// infinities, signed zeros and subnormal results are as in the C library.
#pragma once

#include "graphc/scalar.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace graphc {

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
#elif defined(__AVX__)
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int __attribute__((vector_size(kLanes * sizeof(int))));

// op::multiply_add in each lane. <immintrin.h> would take longer to compile than a kernel does.
GRAPHC_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__FMA__) && __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#elif defined(__AVX512F__)
  constexpr int kCurrentRounding = 4;
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, kCurrentRounding);
#elif defined(__FMA__)
  return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

// For any mixture of floats and vectors. Subtracting zeros spreads a float over the lanes for free.
template <typename A, typename B, typename C>
GRAPHC_INLINE auto multiply_add(A a, B b, C c) {
  if constexpr (sizeof(a * b + c) == sizeof(float)) {
    return op::multiply_add<float>(a, b, c);
  } else {
    return multiply_add(a - Floats{}, b - Floats{}, c - Floats{});
  }
}

// The constant term comes first.
template <typename T, typename... Floats>
GRAPHC_INLINE T polynomial(T x, float first, Floats... rest) {
  if constexpr (sizeof...(rest) == 1) {
    return multiply_add(x, (rest, ...), first);
  } else {
    return multiply_add(x, polynomial(x, rest...), first);
  }
}

// exp(x) == result * 2^n, for a float or a vector of them that is below 200 in magnitude. The
// lowest bits of `biased` hold n + 127, as a float's exponent would.
template <typename T, typename Int>
GRAPHC_INLINE T exp_fraction(T x, Int& biased) {
  // Adding this leaves the nearest integer in the lowest bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  const T shifted = multiply_add(x, 1.44269504f, kRounder);
  const T whole = shifted - kRounder;
  biased = __builtin_bit_cast(Int, shifted);
  // ln 2 in two parts, of which the first multiplies exactly.
  const T rest = multiply_add(whole, -0x1.7f7d1cp-20f, multiply_add(whole, -0x1.62e4p-1f, x));
  return polynomial(rest, 1.f, 1.f, 0.499999934f, 0.166665206f, 0.0416683879f, 0.00836871545f,
                    0.00138146021f);
}

// With a limit that it knows, GCC makes several comparisons and masks of what is one instruction.
[[gnu::visibility("hidden")]] inline float unknown_zero = 0;

// NaN passes through both.
GRAPHC_INLINE float at_least(float x, float limit) {
  limit -= unknown_zero;
  return x < limit ? limit : x;
}

GRAPHC_INLINE float at_most(float x, float limit) {
  limit -= unknown_zero;
  return x > limit ? limit : x;
}

namespace op {

// A limit of zero also decides the sign of a zero.
GRAPHC_INLINE float min(float a, float b) {
  return __builtin_constant_p(b) && abs(b) > 0 ? at_most(a, b) : min<float>(a, b);
}

GRAPHC_INLINE float max(float a, float b) {
  return __builtin_constant_p(b) && abs(b) > 0 ? at_least(a, b) : max<float>(a, b);
}

GRAPHC_INLINE float exp(float x) {
  // A mask's -inf never reaches the multiplications, where an underflow is slow.
  const bool vanishes = x < -104.f;
  int biased;
  const float fraction = exp_fraction(vanishes ? 0.f : at_most(x, 89.f), biased);
  const int power = biased - __builtin_bit_cast(int, 0x1.8p23f + 127);
  // Two factors reach both the subnormals and infinity.
  const auto two_to = [](int n) { return __builtin_bit_cast(float, unsigned(n + 127) << 23); };
  return vanishes ? 0.f : fraction * two_to(power >> 1) * two_to(power - (power >> 1));
}

// Results below 5e-39, which are subnormal, are 0.
GRAPHC_INLINE float sigmoid(float x) {
  unsigned biased;
  const float fraction = exp_fraction(-at_most(at_least(x, -89.f), 87.f), biased);
  return 1 / multiply_add(fraction, __builtin_bit_cast(float, biased << 23), 1.f);
}

// Past the limit of their fits, these two ratios go on rising.
GRAPHC_INLINE float saturated(float ratio) {
  return at_most(at_least(ratio, -1.f), 1.f);
}

GRAPHC_INLINE float erf(float x) {
  const float square = at_most(x * x, 3.92f * 3.92f);
  const float above = polynomial(square, 1.12837911f, 0.190406963f, 0.0527487919f, 0.00376563938f,
                                 0.000284883427f, 2.05008632e-06f);
  const float below = polynomial(square, 1.f, 0.502076507f, 0.114109322f, 0.0149692614f,
                                 0.00116254133f, 3.80917409e-05f);
  return saturated(x * above / below);
}

GRAPHC_INLINE float tanh(float x) {
  const float square = at_most(x * x, 9.f * 9.f);
  const float above =
      polynomial(square, 1.f, 0.133810267f, 0.0034955896f, 2.06091063e-05f, 1.33546916e-08f);
  const float below =
      polynomial(square, 1.f, 0.467143416f, 0.0258769877f, 0.000328563736f, 7.77657135e-07f);
  return saturated(x * above / below);
}

}  // namespace op
}  // namespace graphc
