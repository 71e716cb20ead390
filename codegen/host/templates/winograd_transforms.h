// Winograd's transforms of a tile's inputs and of its products, a vector of channels at a time.
#pragma once

#include "graphc/vector_math.h"
#include "graphc/winograd_points.h"

namespace graphc::host {

using winograd::kFar;
using winograd::kNear;

GRAPHC_INLINE void transform_input(const Floats (&d)[4], Floats (&to)[4]) {
  to[0] = d[2] - d[0];
  to[1] = d[2] + d[1];
  to[2] = d[2] - d[1];
  to[3] = d[3] - d[1];
}

GRAPHC_INLINE void transform_input(const Floats (&d)[6], Floats (&to)[6]) {
  constexpr float kNear2 = kNear * kNear, kFar2 = kFar * kFar;
  const Floats near_even = multiply_add(-kFar2, d[2], d[4]);
  const Floats near_odd = multiply_add(-kFar2, d[1], d[3]);
  const Floats far_even = multiply_add(-kNear2, d[2], d[4]);
  const Floats far_odd = multiply_add(-kNear2, d[1], d[3]);
  to[0] = multiply_add(kNear2 * kFar2, d[0], multiply_add(-(kNear2 + kFar2), d[2], d[4]));
  to[1] = multiply_add(kNear, near_odd, near_even);
  to[2] = multiply_add(-kNear, near_odd, near_even);
  to[3] = multiply_add(kFar, far_odd, far_even);
  to[4] = multiply_add(-kFar, far_odd, far_even);
  to[5] = multiply_add(kNear2 * kFar2, d[1], multiply_add(-(kNear2 + kFar2), d[3], d[5]));
}

GRAPHC_INLINE void transform_output(const Floats (&m)[4], Floats (&to)[2]) {
  to[0] = m[0] + m[1] + m[2];
  to[1] = m[1] - m[2] + m[3];
}

GRAPHC_INLINE void transform_output(const Floats (&m)[6], Floats (&to)[4]) {
  const Floats near_even = m[1] + m[2], near_odd = m[1] - m[2];
  const Floats far_even = m[3] + m[4], far_odd = m[3] - m[4];
  to[0] = m[0] + near_even + far_even;
  to[1] = multiply_add(kNear, near_odd, kFar * far_odd);
  to[2] = multiply_add(kNear * kNear, near_even, kFar * kFar * far_even);
  to[3] = multiply_add(kFar * kFar * kFar, far_odd,
                       multiply_add(kNear * kNear * kNear, near_odd, m[5]));
}

template <int In, int Out>
GRAPHC_INLINE void transform_line(const Floats (&from)[In], Floats (&to)[Out]) {
  if constexpr (In == 1) {
    to[0] = from[0];
  } else if constexpr (In == Out) {
    transform_input(from, to);
  } else {
    transform_output(from, to);
  }
}

// Along both sides of a tile. `read` and `write` count its elements row by row.
template <int InRows, int InColumns, int OutRows, int OutColumns, typename Read, typename Write>
GRAPHC_INLINE void transform_tile(const Read& read, const Write& write) {
  Floats rows[InRows][OutColumns];
#pragma GCC unroll 6
  for (int i = 0; i < InRows; ++i) {
    Floats row[InColumns];
#pragma GCC unroll 6
    for (int j = 0; j < InColumns; ++j) row[j] = read(i * InColumns + j);
    transform_line(row, rows[i]);
  }
#pragma GCC unroll 6
  for (int j = 0; j < OutColumns; ++j) {
    Floats column[InRows], result[OutRows];
#pragma GCC unroll 6
    for (int i = 0; i < InRows; ++i) column[i] = rows[i][j];
    transform_line(column, result);
#pragma GCC unroll 6
    for (int i = 0; i < OutRows; ++i) write(i * OutColumns + j, result[i]);
  }
}

}  // namespace graphc::host
