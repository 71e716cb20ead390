// What sorts and selections move around, on the GPU and on the host: a key's bits beside its
// position. No two are equal, so there is one right order, however the work is divided.
#pragma once

#include "graphc/routine.h"

namespace graphc {

// An unsigned number that ascends as the keys do. The two zeros are equal, and NaN is the largest.
template <typename Bits, typename Key>
GRAPHC_INLINE Bits ascending_bits(Key key) {
  constexpr Bits kSign = Bits(1) << (8 * sizeof(Bits) - 1);
  if constexpr (!op::kIsFloat<Key>) {
    return op::kIsSigned<Key> ? Bits(key) ^ kSign : Bits(key);
  } else if constexpr (sizeof(Key) < sizeof(Bits)) {
    return ascending_bits<Bits>(double(key));
  } else {
    const Bits bits = op::bitcast<Bits>(key + Key(0));
    const Bits if_negative = -(bits >> (8 * sizeof(Bits) - 1));
    return (bits ^ (if_negative | kSign)) | -Bits(key != key);
  }
}

template <typename Bits, bool kDescending, typename Key>
GRAPHC_INLINE Bits order_bits(Key key) {
  return kDescending ? ~ascending_bits<Bits>(key) : ascending_bits<Bits>(key);
}

// For keys of up to 32 bits, in rows of fewer than 2^32.
struct NarrowEntry {
  using Bits = u32;

  u64 both;

  GRAPHC_INLINE static NarrowEntry of(Bits bits, u64 position) {
    return {u64(bits) << 32 | u32(position)};
  }
  GRAPHC_INLINE static NarrowEntry last() { return {~0ull}; }
  GRAPHC_INLINE Bits bits() const { return Bits(both >> 32); }
  GRAPHC_INLINE i64 position() const { return u32(both); }
  GRAPHC_INLINE bool operator<(NarrowEntry other) const { return both < other.both; }
};

struct alignas(16) WideEntry {
  using Bits = u64;

  u64 high, low;

  GRAPHC_INLINE static WideEntry of(Bits bits, u64 position) { return {bits, position}; }
  GRAPHC_INLINE static WideEntry last() { return {~0ull, ~0ull}; }
  GRAPHC_INLINE Bits bits() const { return high; }
  GRAPHC_INLINE i64 position() const { return i64(low); }
  GRAPHC_INLINE bool operator<(WideEntry other) const {
    return (high < other.high) | ((high == other.high) & (low < other.low));
  }
};

// Two sorted runs, which are to become one.
template <typename Entry, typename Index>
struct RunPair {
  const Entry* first;
  Index first_count;
  const Entry* second;
  Index second_count;

  // Whether the merged run's first `rank` entries include first[at].
  GRAPHC_INLINE bool takes(Index at, Index rank) const { return first[at] < second[rank - 1 - at]; }

  // How many of those come from the first run.
  GRAPHC_INLINE Index from_first(Index rank) const {
    Index low = op::max<Index>(rank - second_count, 0);
    Index high = op::min(rank, first_count);
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      if (takes(middle, rank))
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  // Hands `count` entries of the merged run, from `rank` on, to `put(i, entry)`. Those past its end
  // are Entry::last().
  template <typename Put>
  GRAPHC_INLINE void merge(Index rank, Index count, const Put& put) const {
    Index a = from_first(rank);
    Index b = rank - a;
    GRAPHC_UNROLL_ON_GPU
    for (Index i = 0; i < count; ++i) {
      const Entry one = a < first_count ? first[a] : Entry::last();
      const Entry other = b < second_count ? second[b] : Entry::last();
      const bool is_first = one < other;
      put(i, is_first ? one : other);
      a += is_first;
      b += !is_first;
    }
  }
};

}  // namespace graphc
