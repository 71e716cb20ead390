// Attention's two products for a few queries, as in decoding. Packing the keys would cost more than
// multiplying them, so they are read where they lie. Each product fetches the other's next operand,
// which keeps memory busy throughout. Lines are whole vectors.
#pragma once

#include <utility>

#include "graphc/tiles.h"

namespace graphc::host {

inline constexpr int kFloatsInCacheLine = 16;

// Lanes whose bit Half is clear hold a's sums of two, and the others b's.
template <int Half, int... Lane>
GRAPHC_INLINE Floats add_pairs(Floats a, Floats b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (Lane + (Lane & Half ? kLanes : 0))...) +
         __builtin_shufflevector(a, b, ((Lane ^ Half) + (Lane & Half ? kLanes : 0))...);
}

// Lane i of the result is the sum of vector i.
template <int Half = kLanes / 2>
GRAPHC_INLINE Floats add_up_each(Floats (&sums)[kLanes]) {
#pragma GCC unroll 8
  for (int i = 0; i < Half; ++i) {
    sums[i] = add_pairs<Half>(sums[i], sums[i + Half], std::make_integer_sequence<int, kLanes>());
  }
  if constexpr (Half > 1) return add_up_each<Half / 2>(sums);
  return sums[0];
}

// Both lists have room for a whole number of vectors of keys.
struct KeyLines {
  const float** keys;
  const float** values;
  i64 count;
  i64 depth, value_depth;
};

inline void multiply_keys(const float* const* queries, i64 rows, const KeyLines& lines,
                          float* scores, i64 stride) {
  for (i64 n = lines.count; n % kLanes != 0; ++n) lines.keys[n] = lines.values[n] = kZeros;
  for (i64 n = 0; n < lines.count; n += kLanes) {
    const float* const* keys = lines.keys + n;
    for (i64 row = 0; row < rows; ++row) {
      for (i64 own = row; own < kLanes; own += rows) {
        for (i64 d = 0; d < lines.value_depth; d += kFloatsInCacheLine) {
          __builtin_prefetch(lines.values[n + own] + d, 0, 2);
        }
      }
      Floats sums[kLanes] = {};
      for (i64 d = 0; d < lines.depth; d += kLanes) {
        const Floats query = load_floats(queries[row] + d);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          sums[i] = multiply_add(query, load_floats(keys[i] + d), sums[i]);
        }
      }
      store_floats(scores + row * stride + n, add_up_each(sums));
    }
  }
}

struct WeightedRows {
  const float* weights;
  i64 weights_stride;
  float* sums;
  i64 stride;
};

template <int Rows, int Vectors>
void add_values_tile(const WeightedRows& rows, const KeyLines& lines, i64 column) {
  // The next keys are taken to follow these at the same pace.
  const auto address = [&](i64 n) { return reinterpret_cast<uintptr_t>(lines.keys[n]); };
  const uintptr_t ahead = lines.count > 1 ? (address(1) - address(0)) * lines.count : 0;
  Floats tile[Rows][Vectors];
#pragma GCC unroll 16
  for (int at = 0; at < Rows * Vectors; ++at) {
    tile[at / Vectors][at % Vectors] =
        load_floats(rows.sums + at / Vectors * rows.stride + column + at % Vectors * kLanes);
  }
  for (i64 n = 0; n < lines.count; ++n) {
#pragma GCC unroll 4
    for (int d = 0; d < Vectors * kLanes; d += kFloatsInCacheLine) {
      __builtin_prefetch(reinterpret_cast<const float*>(address(n) + ahead) + column + d, 0, 2);
    }
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      const Floats value = load_floats(lines.values[n] + column + j * kLanes);
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        tile[i][j] = multiply_add(rows.weights[i * rows.weights_stride + n], value, tile[i][j]);
      }
    }
  }
#pragma GCC unroll 16
  for (int at = 0; at < Rows * Vectors; ++at) {
    store_floats(rows.sums + at / Vectors * rows.stride + column + at % Vectors * kLanes,
                 tile[at / Vectors][at % Vectors]);
  }
}

template <int Rows>
void add_values_across(const WeightedRows& rows, const KeyLines& lines) {
  constexpr int kWide = 4;
  i64 column = 0;
  for (; column + kWide * kLanes <= lines.value_depth; column += kWide * kLanes) {
    add_values_tile<Rows, kWide>(rows, lines, column);
  }
  for (; column < lines.value_depth; column += kLanes) {
    add_values_tile<Rows, 1>(rows, lines, column);
  }
}

inline void add_weighted_values(WeightedRows rows, i64 count, const KeyLines& lines) {
  constexpr decltype(&add_values_across<1>) kByHeight[] = {
      add_values_across<1>, add_values_across<2>, add_values_across<3>};
  for (i64 height; count > 0; count -= height) {
    height = even_length(count, 3);
    kByHeight[height - 1](rows, lines);
    rows.weights += height * rows.weights_stride;
    rows.sums += height * rows.stride;
  }
}

}  // namespace graphc::host
