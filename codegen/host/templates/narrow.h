// Vectors of 8-bit and 16-bit elements. They are widened to 32 bits as they are loaded and narrowed
// as they are stored, since a compiler vectorizes a loop well only if its values have one width.
#pragma once

#include "graphc/vector.h"

namespace graphc {

template <typename T, int N>
struct Register {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

template <typename T, typename U>
inline constexpr bool kIsSame = false;
template <typename T>
inline constexpr bool kIsSame<T, T> = true;

template <typename T>
inline constexpr bool kIsHalf = kIsSame<T, half> || kIsSame<T, bfloat16>;

template <typename T>
struct Bytes {
  u8 bytes[sizeof(T)];
};

// GCC 12 makes several instructions of each of these conversions, and <immintrin.h> would take
// longer to compile than a kernel does.
#if defined(__AVX2__) && defined(__F16C__)
template <int N>
inline constexpr bool kConvertsAtOnce = N >= 4 && N <= kLanes;
#define GRAPHC_CONVERT(instruction, to, from) asm(instruction " %1, %0" : "=v"(to) : "m"(from))
#else
template <int N>
inline constexpr bool kConvertsAtOnce = false;
#define GRAPHC_CONVERT(instruction, to, from)
#endif

// Gives floats for 16-bit floats and i32 for narrow integers.
template <int N, typename T>
GRAPHC_INLINE auto load_widened(const T* address) {
  [[maybe_unused]] const auto& stored = *reinterpret_cast<const Bytes<T[N]>*>(address);
  if constexpr (sizeof(T) >= 4) {
    return load<N>(address);
  } else if constexpr (kIsSame<T, bfloat16>) {
    auto bits = load_widened<N>(reinterpret_cast<const u16*>(address));
#pragma omp simd
    for (int lane = 0; lane < N; ++lane) bits[lane] <<= 16;
    return __builtin_bit_cast(Vec<float, N>, bits);
  } else if constexpr (kIsSame<T, half>) {
    Vec<float, N> wide;
    if constexpr (kConvertsAtOnce<N>) {
      GRAPHC_CONVERT("vcvtph2ps", wide.lanes, stored);
    } else {
#pragma omp simd
      for (int lane = 0; lane < N; ++lane) wide[lane] = address[lane];
    }
    return wide;
  } else {
    Vec<i32, N> wide;
    if constexpr (!kConvertsAtOnce<N>) {
      for (int lane = 0; lane < N; ++lane) wide[lane] = address[lane];
    } else if constexpr (kIsSame<T, u8>) {
      GRAPHC_CONVERT("vpmovzxbd", wide.lanes, stored);
    } else if constexpr (kIsSame<T, i8>) {
      GRAPHC_CONVERT("vpmovsxbd", wide.lanes, stored);
    } else if constexpr (kIsSame<T, u16>) {
      GRAPHC_CONVERT("vpmovzxwd", wide.lanes, stored);
    } else {
      GRAPHC_CONVERT("vpmovsxwd", wide.lanes, stored);
    }
    return wide;
  }
}

namespace op {

// The i32 that has the value of T(x).
template <typename T>
GRAPHC_INLINE i32 wrapped(i32 x) {
  constexpr i32 kLowest = kIsSigned<T> ? -(1 << (8 * sizeof(T) - 1)) : 0;
  return ((x - kLowest) & ((1 << (8 * sizeof(T))) - 1)) + kLowest;
}

// to_integer<T>, for a byte. A float of 2^31 or more is a multiple of 256.
template <typename T>
GRAPHC_INLINE i32 to_byte(float x) {
  const i32 whole = i32(abs(x) < 0x1p31f ? x : 0.f);
  return wrapped<T>(x >= 0x1p63f ? -1 : whole);
}

// The float that has the value of T(x).
template <typename T>
GRAPHC_INLINE float rounded(float x) {
  const u32 bits = __builtin_bit_cast(u32, x);
  if constexpr (kIsSame<T, bfloat16>) {
    const u32 nearest = x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return __builtin_bit_cast(float, nearest & 0xffff0000);
  } else {
    // Floats near `rounder` are spaced like halves near x.
    const float binade = min(max(__builtin_bit_cast(float, bits & 0x7f800000), 0x1p-14f), 0x1p16f);
    const float rounder = binade * 0x1p13f;
    const float size = abs(x) + rounder - rounder;
    return __builtin_copysignf(size >= 0x1p16f ? infinity() : size, x);
  }
}

}  // namespace op

template <typename T, int N>
GRAPHC_INLINE Vec<i32, N> wrapped(Vec<i32, N> vector) {
#pragma omp simd
  for (int lane = 0; lane < N; ++lane) vector[lane] = op::wrapped<T>(vector[lane]);
  return vector;
}

// Rounds floats, and keeps the lowest bits of integers.
template <typename T, typename Wide, int N>
GRAPHC_INLINE void store_narrowed(T* address, const Vec<Wide, N>& wide) {
  if constexpr (kIsSame<T, bfloat16>) {
    Vec<i32, N> bits;
#pragma omp simd
    for (int lane = 0; lane < N; ++lane) {
      bits[lane] = __builtin_bit_cast(i32, op::rounded<T>(wide[lane])) >> 16;
    }
    store_narrowed(reinterpret_cast<u16*>(address), bits);
  } else if constexpr (!kConvertsAtOnce<N>) {
    for (int lane = 0; lane < N; ++lane) address[lane] = T(wide[lane]);
  } else if constexpr (kIsSame<T, half>) {
    typename Register<u16, op::max(N, 8)>::Type halves;
    asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(wide.lanes));
    __builtin_memcpy(address, &halves, N * sizeof(T));
  } else if constexpr (kLanes == 16) {
    const auto narrow = __builtin_convertvector(wide.lanes, typename Register<T, N>::Type);
    __builtin_memcpy(address, &narrow, sizeof(narrow));
  } else {
    // Each half of the register gathers its own bytes, and then the halves meet.
    using Words = typename Register<i32, N>::Type;
    constexpr i32 kFirst = sizeof(T) == 1 ? 0x0c080400 : 0x05040100;
    constexpr i32 kSecond = 0x0d0c0908;
    Words gathered;
    if constexpr (N == 4) {
      asm("vpshufb %2, %1, %0" : "=x"(gathered) : "x"(wide.lanes), "x"(Words{kFirst, kSecond}));
      __builtin_memcpy(address, &gathered, N * sizeof(T));
    } else {
      const Words order = {kFirst, kSecond, 0, 0, kFirst, kSecond, 0, 0};
      asm("vpshufb %2, %1, %0" : "=x"(gathered) : "x"(wide.lanes), "x"(order));
      const auto low = __builtin_shufflevector(gathered, gathered, 0, 1, 2, 3);
      const auto high = __builtin_shufflevector(gathered, gathered, 4, 5, 6, 7);
      const auto joined = sizeof(T) == 1 ? __builtin_shufflevector(low, high, 0, 4, 1, 5)
                                         : __builtin_shufflevector(low, high, 0, 1, 4, 5);
      __builtin_memcpy(address, &joined, N * sizeof(T));
    }
  }
}

}  // namespace graphc
