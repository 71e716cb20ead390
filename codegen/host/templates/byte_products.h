// Products of unsigned and signed bytes. Each 32-bit lane of an operand holds four of them.
#pragma once

#include "graphc/narrow.h"

namespace graphc::host {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
inline constexpr bool kHasDotProducts = true, kHasOnlyPairProducts = false;
#elif defined(__AVX2__)
inline constexpr bool kHasDotProducts = false, kHasOnlyPairProducts = true;
#else
inline constexpr bool kHasDotProducts = false, kHasOnlyPairProducts = false;
#endif

using Shorts = Register<i16, 2 * kLanes>::Type;
using UnsignedShorts = Register<u16, 2 * kLanes>::Type;
using SignedBytes = Register<i8, 4 * kLanes>::Type;

GRAPHC_INLINE Ints load_ints(const void* address) {
  Ints value;
  __builtin_memcpy(&value, address, sizeof(value));
  return value;
}

GRAPHC_INLINE void store_ints(void* address, Ints value) {
  __builtin_memcpy(address, &value, sizeof(value));
}

// The same four bytes in every lane.
GRAPHC_INLINE Ints spread(const void* address) {
  i32 word;
  __builtin_memcpy(&word, address, sizeof(word));
  return Ints{} + word;
}

// Keeps the compiler from regrouping a tile's sums, for which it would then lack the registers.
template <typename Vector>
GRAPHC_INLINE Vector settled(Vector value) {
#ifdef __AVX2__
  asm volatile("" : "+v"(value));
#endif
  return value;
}

// sums[j] += product(j). Products that follow each other go to different multipliers.
template <typename Vector, int N, typename Product>
GRAPHC_INLINE void add_together(Vector (&sums)[N], const Product& product) {
  Vector products[N];
#pragma GCC unroll 4
  for (int j = 0; j < N; ++j) products[j] = settled(product(j));
#pragma GCC unroll 4
  for (int j = 0; j < N; ++j) sums[j] = settled(sums[j] + products[j]);
}

// The sum of the two products in each lane.
GRAPHC_INLINE Ints multiply_shorts(Shorts a, Shorts b) {
#if defined(__AVX2__)
  Ints sums;
  asm("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));
  return sums;
#elif defined(__SSE2__) && !defined(__AVX__)
  return __builtin_ia32_pmaddwd128(a, b);
#else
  const Ints products = Ints(a * b);  // of bytes, so they fit
  return (products << 16 >> 16) + (products >> 16);
#endif
}

GRAPHC_INLINE Ints add_pairs(Shorts pairs) {
  return multiply_shorts(pairs, Shorts{} + 1);
}

// Sums of two products, which the caller must know to fit: they saturate.
GRAPHC_INLINE Shorts pair_products([[maybe_unused]] Ints unsigned_bytes,
                                   [[maybe_unused]] Ints signed_bytes) {
  Shorts pairs = {};
#ifdef __AVX2__
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(unsigned_bytes), "v"(signed_bytes));
#endif
  return pairs;
}

// Adds each lane's four products, exactly.
GRAPHC_INLINE Ints add_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(unsigned_bytes), "x"(signed_bytes));
#else
  const UnsignedShorts a = UnsignedShorts(unsigned_bytes);
  const Shorts b = Shorts(signed_bytes);
  sums += multiply_shorts(Shorts(a & 255), b << 8 >> 8) + multiply_shorts(Shorts(a >> 8), b >> 8);
#endif
  return sums;
}

}  // namespace graphc::host
