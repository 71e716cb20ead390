// Float conversions that several instruction families need.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/tensor/half.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace graphc::sim {

// Rounds to the neighbour whose last bit is set, unless exact. Rounding that float again, to
// fewer bits, gives what rounding the double would have.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t truncated =
      std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
  return std::bit_cast<float>(truncated | 1);
}

// `kCount` is a multiple of 8.
template <int kCount>
void halves_to_floats(const uint16_t* halves, float* floats) {
#ifdef __F16C__
  for (int i = 0; i < kCount; i += 8) {
    const __m128i eight = _mm_loadu_si128(reinterpret_cast<const __m128i*>(halves + i));
    _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(eight));
  }
#else
  for (int i = 0; i < kCount; ++i) floats[i] = half_to_float(halves[i]);
#endif
}

}  // namespace graphc::sim
