#pragma once

#include <algorithm>

#include "graphc/scalar.h"

namespace graphc {

// Sorts the positions of one row, stably.
template <bool kDescending, typename Key, typename Stored>
void sort_row(const Stored* keys, i64* order, i64 length) {
  for (i64 position = 0; position < length; ++position) order[position] = position;
  std::stable_sort(order, order + length, [&](i64 a, i64 b) {
    return op::sorts_before<kDescending, Key>(keys[a], keys[b]);
  });
}

}  // namespace graphc
