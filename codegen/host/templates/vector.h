// Element types and short vectors for generated host kernels, with the interface of vector.cuh.
#pragma once

#include <cstdint>

#include "graphc/half.h"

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

// N adjacent elements, at any alignment. `Vec<T, N>{}` is all zeros.
template <typename T, int N>
struct Vec {
  T lanes[N];
  T& operator[](int lane) { return lanes[lane]; }
  const T& operator[](int lane) const { return lanes[lane]; }
};

template <int N, typename T>
inline Vec<T, N> load(const T* address) {
  Vec<T, N> value;
  for (int lane = 0; lane < N; ++lane) value[lane] = address[lane];
  return value;
}

template <typename T, int N>
inline void store(T* address, const Vec<T, N>& value) {
  for (int lane = 0; lane < N; ++lane) address[lane] = value[lane];
}

// Where a run of a matmul operand lies. Padding is not `inside`: it reads as zeros, and its
// address means nothing.
template <typename T>
struct Source {
  const T* address;
  bool inside;
};

}  // namespace graphc
