// An element of a tile that is turned in shared memory. Each has a bank to itself.
#pragma once

#include "graphc/vector.cuh"

namespace graphc {

template <typename T>
struct alignas(sizeof(T) < 4 ? 4 : sizeof(T)) Cell {
  T value;
};

template <int N, typename T>
__device__ inline Vec<T, N> values_of(const Cell<T>* cells) {
  Vec<T, N> values;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) values[lane] = cells[lane].value;
  return values;
}

}  // namespace graphc
