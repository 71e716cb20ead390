// The positions of the true elements, on the host.
#pragma once

#include "graphc/routine.h"

namespace graphc {

// Calls `visit(i)` in order, wherever `holds(i)`. It tests many at once, and branches only for each
// that holds.
template <typename Holds, typename Visit>
GRAPHC_INLINE void visit_where(i64 length, const Holds& holds, const Visit& visit) {
  constexpr int kGroup = 64;
  constexpr u64 kGathersBytes = 0x0102040810204080;  // their lowest bits, into the highest byte
  i64 first = 0;
  for (; first + kGroup <= length; first += kGroup) {
    u8 flags[kGroup];
#pragma omp simd
    for (int i = 0; i < kGroup; ++i) flags[i] = holds(first + i);
    u64 bits = 0;
    GRAPHC_UNROLL
    for (int i = 0; i < kGroup; i += 8) {
      u64 word;
      __builtin_memcpy(&word, flags + i, sizeof(word));
      bits |= word * kGathersBytes >> 56 << i;
    }
    for (; bits != 0; bits &= bits - 1) visit(first + __builtin_ctzll(bits));
  }
  for (; first < length; ++first) {
    if (holds(first)) visit(first);
  }
}

template <typename Problem>
void find_chosen(const Problem problem) {
  i64 found = 0;
  visit_where(
      problem.length(), [&](i64 at) { return problem.chosen(at); },
      [&](i64 at) {
        if (found < problem.count()) problem.out[found++] = at;
      });
  while (found < problem.count()) problem.out[found++] = -1;
}

}  // namespace graphc
