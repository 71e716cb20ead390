// Conversions between float and the bit patterns of float16 and bfloat16, rounding to nearest even.
// Every host kernel includes this, and would take a tenth longer to compile with <bit>.
#pragma once

#include <cstdint>

namespace graphc {

inline float half_to_float(uint16_t half) {
  const uint32_t sign = uint32_t{half & 0x8000u} << 16;
  const uint32_t magnitude = uint32_t{half & 0x7fffu} << 13;
  if ((half & 0x7c00u) == 0x7c00u) return __builtin_bit_cast(float, sign | 0x7f800000u | magnitude);
  // Multiplying rebiases the exponent, and normalizes subnormals on the way.
  const float scaled = __builtin_bit_cast(float, magnitude) * 0x1p112f;
  return __builtin_bit_cast(float, sign | __builtin_bit_cast(uint32_t, scaled));
}

inline uint16_t float_to_half(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  const uint32_t sign = (bits >> 16) & 0x8000u;
  const uint32_t magnitude = bits & 0x7fffffffu;
  if (magnitude > 0x7f800000u) return sign | 0x7e00u;
  if (magnitude >= 0x477ff000u) return sign | 0x7c00u;
  if (magnitude < 0x38800000u) {
    // Floats near 0.5 are spaced like subnormal halves, so the addition does the rounding.
    return sign | (__builtin_bit_cast(uint32_t, __builtin_bit_cast(float, magnitude) + 0.5f) -
                   0x3f000000u);
  }
  return sign | ((magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13) & 1u)) >> 13);
}

inline float bfloat_to_float(uint16_t bfloat) {
  return __builtin_bit_cast(float, uint32_t{bfloat} << 16);
}

inline uint16_t float_to_bfloat(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  if ((bits & 0x7fffffffu) > 0x7f800000u) return (bits >> 16) | 0x40u;
  return (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

}  // namespace graphc
