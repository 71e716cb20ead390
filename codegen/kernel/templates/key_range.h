// The keys that a query of an attention kernel may see, on the GPU and on the host.
#pragma once

#include "graphc/scalar.h"

namespace graphc {

// Empty unless first < end.
template <typename Index>
struct KeyRange {
  Index first;
  Index end;

  GRAPHC_INLINE bool is_empty() const { return first >= end; }
  GRAPHC_INLINE bool contains(Index key) const { return (key >= first) & (key < end); }
};

// The part of [first, end) that lies among `keys`. An empty one is {keys, 0}, so that the least
// first and the greatest end of several ranges give their union.
template <typename Index>
GRAPHC_INLINE KeyRange<Index> keys_between(i64 first, i64 end, Index keys) {
  first = op::max<i64>(first, 0);
  end = op::min<i64>(end, keys);
  return first < end ? KeyRange<Index>{Index(first), Index(end)} : KeyRange<Index>{keys, 0};
}

// Whether a few of these can be added to a key's number without wrapping, even in 32 bits.
template <typename... Integers>
GRAPHC_INLINE bool are_positions(Integers... values) {
  constexpr u64 kLargest = 1 << 27;
  return ((u64(i64(values)) + kLargest <= 2 * kLargest) & ...);
}

}  // namespace graphc
