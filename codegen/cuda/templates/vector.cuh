// Element types and short vectors for generated kernels. Needs no CUDA header.
#pragma once

namespace graphc {

// The 16-bit floats are storage formats: arithmetic happens in float.
struct half {
  unsigned short bits;
  half() = default;
  __device__ explicit half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct bfloat16 {
  unsigned short bits;
  bfloat16() = default;
  __device__ explicit bfloat16(float value) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  }
  __device__ operator float() const { return __uint_as_float(unsigned{bits} << 16); }
};

// N adjacent elements, moved 16 bytes at a time at most. `Vec<T, N>{}` is all zeros.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {
  T lanes[N];
  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

template <int N, typename T>
__device__ inline Vec<T, N> load(const T* address) {
  return *reinterpret_cast<const Vec<T, N>*>(address);
}

template <typename T, int N>
__device__ inline void store(T* address, const Vec<T, N>& value) {
  *reinterpret_cast<Vec<T, N>*>(address) = value;
}

// For an element that several threads may write. One of their values stays, and that is no race.
template <typename T, typename Value>
__device__ inline void store_relaxed(T* address, Value value) {
  *static_cast<volatile T*>(address) = value;
}
__device__ inline void store_relaxed(half* address, half value) {
  store_relaxed(&address->bits, value.bits);
}
__device__ inline void store_relaxed(bfloat16* address, bfloat16 value) {
  store_relaxed(&address->bits, value.bits);
}

template <int N, typename T>
__device__ inline Vec<T, N> splat(T value) {
  Vec<T, N> vector;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) vector[lane] = value;
  return vector;
}

// Divides by a size with a multiplication. The runtime works one out for each launch.
struct Divisor {
  unsigned multiplier;
  unsigned shift;
};

// The dividend is not negative.
__device__ inline int quotient(int dividend, Divisor by) {
  const int result = int(__umulhi(2 * unsigned(dividend), by.multiplier) >> by.shift);
  __builtin_assume(result >= 0);
  return result;
}

__device__ inline int modulo(int dividend, int divisor, Divisor by) {
  return dividend - quotient(dividend, by) * divisor;
}

// Lets the compiler divide these without minding a sign.
template <typename... Indices>
__device__ inline void assume_nonnegative(Indices... indices) {
  (__builtin_assume(indices >= 0), ...);
}

// Where a run of a matmul operand lies. Padding is not `inside`: it reads as zeros, and its
// address means nothing.
template <typename T>
struct Source {
  const T* address;
  bool inside;
};

}  // namespace graphc
