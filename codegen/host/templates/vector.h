// Element types and short vectors for generated host kernels, with the interface of vector.cuh.
#pragma once

#include <cstdint>

#include "graphc/half.h"
#include "graphc/vector_math.h"

namespace graphc {

// The 16-bit floats are storage formats: arithmetic happens in float.
struct half {
  uint16_t bits;
  half() = default;
  explicit half(float value) : bits(float_to_half(value)) {}
  operator float() const { return half_to_float(bits); }
};

struct bfloat16 {
  uint16_t bits;
  bfloat16() = default;
  explicit bfloat16(float value) : bits(float_to_bfloat(value)) {}
  operator float() const { return bfloat_to_float(bits); }
};

template <typename T, int N>
struct LaneStorage {
  using Type = T[N];
};

// Elements of 32 bits have a vector type, which the compiler keeps in a register.
template <typename T, int N>
requires(sizeof(T) == 4 && N >= 2 && N <= kLanes) struct LaneStorage<T, N> {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

// N adjacent elements. `Vec<T, N>{}` is all zeros.
template <typename T, int N>
struct Vec {
  typename LaneStorage<T, N>::Type lanes;
  GRAPHC_INLINE T& operator[](int lane) { return reinterpret_cast<T*>(&lanes)[lane]; }
  GRAPHC_INLINE T operator[](int lane) const {
    // GCC does not vectorize a loop that converts the bools it loads.
    if constexpr (__is_same(T, bool)) return reinterpret_cast<const u8*>(&lanes)[lane] != 0;
    return reinterpret_cast<const T*>(&lanes)[lane];
  }
};

// Addresses may have any alignment.
template <int N, typename T>
GRAPHC_INLINE Vec<T, N> load(const T* address) {
  Vec<T, N> value;
  if constexpr (sizeof(T) == 4 && N == 2 * kLanes) {
    // GCC would copy half a register at a time, and reading one whole then stalls.
    const auto first = load<kLanes>(address).lanes;
    const auto second = load<kLanes>(address + kLanes).lanes;
    __builtin_memcpy(&value[0], &first, sizeof(first));
    __builtin_memcpy(&value[kLanes], &second, sizeof(second));
  } else {
    __builtin_memcpy(&value.lanes, address, sizeof(value));
  }
  return value;
}

template <typename T, int N>
GRAPHC_INLINE void store(T* address, const Vec<T, N>& value) {
  __builtin_memcpy(address, &value.lanes, sizeof(value));
}

template <int N, typename T>
GRAPHC_INLINE Vec<T, N> splat(T value) {
  Vec<T, N> vector;
#pragma omp simd
  for (int lane = 0; lane < N; ++lane) vector[lane] = value;
  return vector;
}

// `condition ? a : b` where the condition is the same in every lane. As a branch, it would keep the
// compiler from vectorizing the loop over them.
template <typename T>
GRAPHC_INLINE T choose(bool condition, T a, T b) {
  const int mask = -int{condition};
  return op::bitcast<T>((op::bitcast<int>(a) & mask) | (op::bitcast<int>(b) & ~mask));
}

template <typename To, typename From, int N>
GRAPHC_INLINE Vec<To, N> converted(const Vec<From, N>& from) {
  if constexpr (sizeof(To) == sizeof(From)) {
    return from;
  } else {
    Vec<To, N> to;
    for (int lane = 0; lane < N; ++lane) to[lane] = To(from[lane]);
    return to;
  }
}

template <auto Combine, typename T, int N>
GRAPHC_INLINE T reduce_lanes(const Vec<T, N>& vector) {
  if constexpr (N == 1) {
    return vector[0];
  } else {
    Vec<T, N / 2> halved;
#pragma omp simd
    for (int lane = 0; lane < N / 2; ++lane) {
      halved[lane] = Combine(vector[lane], vector[lane + N / 2]);
    }
    return reduce_lanes<Combine>(halved);
  }
}

// Where a run of a matmul operand lies. Padding is not `inside`: it reads as zeros, and its
// address means nothing.
template <typename T>
struct Source {
  const T* address;
  bool inside;
};

}  // namespace graphc
