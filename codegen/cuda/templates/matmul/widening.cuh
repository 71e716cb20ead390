// Turns narrow codes into pairs of 16-bit floats, exactly, and by bit operations: conversion
// instructions run at a quarter of their rate.
#pragma once

#include "graphc/matmul_tile.cuh"

namespace graphc {

// Two of them in a register.
template <typename Half>
struct Pair {
  static constexpr int kMantissaBits = kSame<Half, half> ? 10 : 7;
  static constexpr int kBias = kSame<Half, half> ? 15 : 127;
  static constexpr unsigned kBoth = 0x00010001;  // repeats what it multiplies
  static constexpr unsigned kSigns = 0x8000 * kBoth;

  __device__ static constexpr unsigned power_of_two(int exponent) {
    return (unsigned(exponent + kBias) << kMantissaBits) * kBoth;
  }

  __device__ static unsigned of(Half value) {
    unsigned pair;
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(value.bits));
    return pair;
  }
  __device__ static unsigned of(float value) {
    unsigned pair;
    if constexpr (kSame<Half, half>) {
      asm("cvt.rn.f16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(value));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(value));
    }
    return pair;
  }

  // The only arithmetic on bfloat16 that every GPU has. Adding -0 changes nothing.
  __device__ static unsigned multiply_add(unsigned a, unsigned b, unsigned c = kSigns) {
    unsigned pair;
    if constexpr (kSame<Half, half>) {
      asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
    } else {
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
    }
    return pair;
  }
};

// (bits & mask) | others, which compilers leave as two instructions if two of them are constants.
__device__ inline unsigned masked_into(unsigned bits, unsigned mask, unsigned others) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(others));
  return result;
}

// Makes two pairs from their lower bytes and their upper bytes.
__device__ inline void interleave_bytes(unsigned lower, unsigned upper, unsigned* pairs) {
  pairs[0] = __byte_perm(lower, upper, 0x5140);
  pairs[1] = __byte_perm(lower, upper, 0x7362);
}

// From a word of codes, `raw(word, first, pairs)` makes the pair `first`, which is even, and the
// next:
//
//   level - zero = pairs[i] * 2 ^ kExponent + offset(zero, i)
//
// Of bytes, a pair is two neighbours. Narrower codes lie 16 bits apart, the first pair lowest.
template <typename Code, typename Half>
struct Widening;

// A level that is the last bits of a float's mantissa is added to that float. Two pairs are taken
// from one shift where the mantissa is long enough.
template <int Bits, typename Half>
struct UnsignedWidening {
  using P = Pair<Half>;
  static constexpr int kBits = Bits;
  static constexpr int kExponent = 0;
  static constexpr int kPairsOfShift = 2 * Bits <= P::kMantissaBits ? 2 : 1;

  __device__ static constexpr int place(int index) { return index % kPairsOfShift * Bits; }
  __device__ static constexpr unsigned base(int index) {
    return P::power_of_two(P::kMantissaBits - place(index));
  }
  __device__ static void raw(unsigned word, int first, unsigned* pairs) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      pairs[i] = masked_into(word >> ((first + i) * Bits - place(i)),
                             ((1u << Bits) - 1) * P::kBoth << place(i), base(i));
    }
  }
  __device__ static unsigned offset(int zero, int index) {
    return (base(index) | P::kSigns) + zero * (P::kBoth << place(index));
  }
};
template <typename Half>
struct Widening<u2, Half> : UnsignedWidening<2, Half> {};
template <typename Half>
struct Widening<u4, Half> : UnsignedWidening<4, Half> {};

template <>
struct Widening<i8, half> {
  using P = Pair<half>;
  static constexpr int kBits = 8;
  static constexpr int kExponent = 0;

  // 1024 + 128 + level.
  __device__ static void raw(unsigned word, int, unsigned* pairs) {
    interleave_bytes(word ^ 0x80808080, 0x64646464, pairs);
  }
  __device__ static unsigned offset(int zero, int) { return (0xe480 + zero) * P::kBoth; }
};

// The mantissa holds only the seven low bits. The sign bit chooses between taking 128 and 256.
template <>
struct Widening<i8, bfloat16> {
  using P = Pair<bfloat16>;
  static constexpr int kBits = 8;
  static constexpr int kExponent = 0;

  __device__ static void raw(unsigned word, int, unsigned* pairs) {
    unsigned taken[2];
    interleave_bytes(word & 0x7f7f7f7f, 0x43434343, pairs);
    interleave_bytes(word & 0x80808080, 0xc3c3c3c3, taken);
#pragma unroll
    for (int i = 0; i < 2; ++i) pairs[i] = P::multiply_add(pairs[i], P::power_of_two(0), taken[i]);
  }
  __device__ static unsigned offset(int zero, int) {
    return __byte_perm(__float_as_uint(op::byte_to_float(zero)), 0, 0x3232) ^ P::kSigns;
  }
};

// The fields of a small float move to where the wider one has them, subnormal numbers included.
// What is left is the difference of the biases. Magnitudes from FirstSpecial on are not finite.
template <int MantissaBits, int Bias, unsigned FirstSpecial, typename Half>
struct ByteFloatWidening {
  using P = Pair<Half>;
  static constexpr int kBits = 8;
  static constexpr int kExponent = P::kBias - Bias;
  static constexpr int kShift = P::kMantissaBits - MantissaBits;
  static constexpr unsigned kEach = 0x01010101;

  __device__ static void raw(unsigned word, int, unsigned* pairs) {
    if constexpr (kShift == 8) return interleave_bytes(0, word, pairs);
    // This selector fills each byte with its top bit.
    unsigned special;
    asm("prmt.b32 %0, %1, 0, 0xba98;"
        : "=r"(special)
        : "r"((word & 0x7f * kEach) + (0x80 - FirstSpecial) * kEach));
    const unsigned magnitudes =
        masked_into(word >> (8 - kShift), (0x7f >> (8 - kShift)) * kEach, special);
    unsigned upper;  // with the signs of `word`
    asm("lop3.b32 %0, %1, %2, 0x80808080, 0xe4;" : "=r"(upper) : "r"(word), "r"(magnitudes));
    interleave_bytes(word << kShift & (0xff << kShift & 0xff) * kEach, upper, pairs);
  }
  __device__ static unsigned offset(int, int) { return P::kSigns; }
};
template <typename Half>
struct Widening<e4m3, Half> : ByteFloatWidening<3, 7, 0x7f, Half> {};
template <typename Half>
struct Widening<e5m2, Half> : ByteFloatWidening<2, 15, 0x7c, Half> {};

#if __CUDA_ARCH__ >= 890
// Here one conversion takes the place of five instructions.
template <>
struct Widening<e4m3, half> : ByteFloatWidening<3, 15, 0x7f, half> {
  __device__ static void raw(unsigned word, int, unsigned* pairs) {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; "
        "cvt.rn.f16x2.e4m3x2 %1, high; }"
        : "=r"(pairs[0]), "=r"(pairs[1])
        : "r"(word));
  }
};
#endif

template <typename Half>
struct Widening<e2m1, Half> {
  using P = Pair<Half>;
  static constexpr int kBits = 4;
  static constexpr int kExponent = P::kBias - 1;

  __device__ static void raw(unsigned word, int first, unsigned* pairs) {
    constexpr int kShift = 13 - P::kMantissaBits;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const unsigned at_top = word << (12 - 4 * (first + i));
      pairs[i] = masked_into(at_top >> kShift, (0x7000 >> kShift) * P::kBoth, at_top & P::kSigns);
    }
  }
  __device__ static unsigned offset(int, int) {
    return P::kSigns;
  }
};

// Whether `raw` gives the levels themselves.
template <typename Code, typename Half>
constexpr bool kIsExact = kIsInteger<Code> ? kSame<Code, i8>&& kSame<Half, bfloat16>
                                           : Widening<Code, Half>::kExponent == 0;

}  // namespace graphc
