// Work that threads do together: reductions and scans along a row, and atomic updates.
#pragma once

#include "graphc/scalar.h"

namespace graphc {

constexpr unsigned kWholeWarp = 0xffffffffu;

// Shuffles move at least 32 bits.
template <typename T>
__device__ inline auto widened(T value) {
  if constexpr (sizeof(T) < 4)
    return int(value);
  else
    return value;
}

// Combines the values of kThreads adjacent threads, and gives each of them the result. kThreads is
// a power of two; above 32, it is the whole block.
template <int kThreads, auto kCombine, typename T>
__device__ inline T reduce_across(T value) {
#pragma unroll
  for (int distance = (kThreads < 32 ? kThreads : 32) / 2; distance > 0; distance /= 2) {
    value = kCombine(value, T(__shfl_xor_sync(kWholeWarp, widened(value), distance)));
  }
  if constexpr (kThreads > 32) {
    constexpr int kWarps = kThreads / 32;
    __shared__ T partial[kWarps];
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = partial[threadIdx.x % kWarps];
    __syncthreads();  // the next reduction uses the same memory
    value = reduce_across<kWarps, kCombine>(value);
  }
  return value;
}

// The inclusive scan of a warp's values, continuing from `carry`, which it advances.
template <auto kCombine, typename T>
__device__ inline T scan_warp(T value, T& carry) {
#pragma unroll
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const T earlier = T(__shfl_up_sync(kWholeWarp, widened(value), distance));
    if (threadIdx.x % 32 >= distance) value = kCombine(earlier, value);
  }
  value = kCombine(carry, value);
  carry = T(__shfl_sync(kWholeWarp, widened(value), 31));
  return value;
}

template <auto kCombine, typename Bits, typename T>
__device__ inline void compare_and_swap(Bits* address, T value) {
  Bits expected = *static_cast<volatile Bits*>(address);
  while (true) {
    const Bits wanted = op::bitcast<Bits>(kCombine(op::bitcast<T>(expected), value));
    const Bits found = atomicCAS(address, expected, wanted);
    if (found == expected) return;
    expected = found;
  }
}

// T is 32 or 64 bits wide.
template <auto kCombine, typename T>
__device__ inline void combine_atomically(T* address, T value) {
  if constexpr (sizeof(T) == 4) {
    compare_and_swap<kCombine>(reinterpret_cast<u32*>(address), value);
  } else {
    compare_and_swap<kCombine>(reinterpret_cast<u64*>(address), value);
  }
}

}  // namespace graphc
