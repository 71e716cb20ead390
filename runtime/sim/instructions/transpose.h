// Transposes of small matrices, written with the compiler's portable vector types.
#pragma once

#include <cstdint>
#include <cstring>

namespace graphc::sim {

template <typename Vector>
Vector load_vector(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <typename Vector>
void store_vector(void* to, const Vector& vector) {
  std::memcpy(to, &vector, sizeof vector);
}

using Words8 = uint32_t __attribute__((vector_size(32)));
using Words4 = uint32_t __attribute__((vector_size(16)));
using Halves8 = uint16_t __attribute__((vector_size(16)));

inline Words8 load_two_quads(const void* low, const void* high) {
  return __builtin_shufflevector(load_vector<Words4>(low), load_vector<Words4>(high), 0, 1, 2, 3, 4,
                                 5, 6, 7);
}

// Transposes two 4x4 matrices that lie side by side.
inline void transpose_4x4_pairs(Words8* rows) {
  const Words8 a = __builtin_shufflevector(rows[0], rows[1], 0, 8, 1, 9, 4, 12, 5, 13);
  const Words8 b = __builtin_shufflevector(rows[0], rows[1], 2, 10, 3, 11, 6, 14, 7, 15);
  const Words8 c = __builtin_shufflevector(rows[2], rows[3], 0, 8, 1, 9, 4, 12, 5, 13);
  const Words8 d = __builtin_shufflevector(rows[2], rows[3], 2, 10, 3, 11, 6, 14, 7, 15);
  rows[0] = __builtin_shufflevector(a, c, 0, 1, 8, 9, 4, 5, 12, 13);
  rows[1] = __builtin_shufflevector(a, c, 2, 3, 10, 11, 6, 7, 14, 15);
  rows[2] = __builtin_shufflevector(b, d, 0, 1, 8, 9, 4, 5, 12, 13);
  rows[3] = __builtin_shufflevector(b, d, 2, 3, 10, 11, 6, 7, 14, 15);
}

// An 8x8 matrix of 16-bit elements. Interleaving the rows three times transposes it.
inline void transpose_8x8(Halves8* rows) {
  for (int round = 0; round < 3; ++round) {
    Halves8 next[8];
    for (int i = 0; i < 4; ++i) {
      next[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      next[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    for (int i = 0; i < 8; ++i) rows[i] = next[i];
  }
}

}  // namespace graphc::sim
