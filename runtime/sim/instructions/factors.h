// What tensor cores multiply, and how they add up the products of 8-bit factors.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "core/tensor/half.h"
#include "runtime/sim/ptx/decoder.h"

namespace graphc::sim {

enum class Factor : uint8_t { kU8, kS8, kE4m3, kE5m2, kF16, kBf16 };

inline bool is_integer(Factor factor) {
  return factor <= Factor::kS8;
}
inline bool is_byte(Factor factor) {
  return factor <= Factor::kE5m2;
}

// e4m3 has one NaN of each sign, and no infinity. e5m2 is the upper byte of an f16.
inline float byte_value(Factor factor, uint8_t byte) {
  if (factor == Factor::kU8) return byte;
  if (factor == Factor::kS8) return static_cast<int8_t>(byte);
  if (factor == Factor::kE5m2) return half_to_float(byte << 8);
  if ((byte & 0x7f) == 0x7f) return half_to_float(0x7fff);
  return half_to_float((byte & 0x80) << 8 | (byte & 0x7f) << 7) * 256;
}

// By byte. A sum of 32 products of the integers is exact in a float.
inline const std::array<float, 256>& byte_values(Factor factor) {
  static const auto tables = [] {
    std::array<std::array<float, 256>, 4> all{};
    for (int i = 0; i < 4 * 256; ++i) {
      all[i / 256][i % 256] = byte_value(static_cast<Factor>(i / 256), i % 256);
    }
    return all;
  }();
  return tables[static_cast<int>(factor)];
}

// Adds one instruction's products to the bits of a sum. Integers wrap. PTX leaves the precision of
// fp8 sums open, and GPUs have been measured to keep 14 bits of them and drop the rest.
template <bool kInteger>
uint32_t add_byte_products(uint32_t sum, float products) {
  if constexpr (kInteger) return sum + static_cast<int32_t>(products);
  return std::bit_cast<uint32_t>(std::bit_cast<float>(sum) + products) & ~0x3ffu;
}

// The types of A and B, which fit an instruction's `immediate`.
struct Factors {
  Factor a;
  Factor b;

  int32_t packed() const { return static_cast<int>(a) | static_cast<int>(b) << 4; }
  static Factors unpacked(int32_t bits) {
    return {static_cast<Factor>(bits & 15), static_cast<Factor>(bits >> 4 & 15)};
  }
};

// Two 16-bit floats of one type, two 8-bit integers or two 8-bit floats.
inline Factors take_factors(Decoder& decoder) {
  const auto take = [&] {
    return static_cast<Factor>(decoder.take_first({"u8", "s8", "e4m3", "e5m2", "f16", "bf16"}));
  };
  const Factors factors{take(), take()};
  const auto [a, b] = factors;
  if (a != b && (!is_byte(a) || !is_byte(b) || is_integer(a) != is_integer(b))) {
    decoder.refuse("its factors' types do not go together");
  }
  return factors;
}

}  // namespace graphc::sim
