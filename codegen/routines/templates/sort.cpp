#include "graphc/sort.h"

#include <algorithm>

#include "graphc/find.h"

namespace graphc::host {
namespace {

constexpr i64 kChunk = 256;  // keys that are read at once
// Of a row, for one thread. Most keys cost a selection next to nothing.
constexpr i64 kSmallestShare = 1 << 15, kSmallestSelection = 1 << 18;

// The entries that a part of a row needs room for, twice over.
i64 room_for(i64 length, i64 count) {
  return op::min(length, 2 * count + 2 * kChunk);
}

// Equal keys must come in the order of their positions. Gives the array that holds the result.
template <typename Entry>
Entry* radix_sort(Entry* from, Entry* to, i64 count) {
  constexpr int kMostBits = 11;
  const int bits = count < 1 << 12 ? 8 : kMostBits;
  const int digits = 1 << bits;
  i64 starts[1 << kMostBits];
  for (int shift = 0; shift < 8 * int{sizeof(typename Entry::Bits)}; shift += bits) {
    const auto digit = [&](Entry entry) { return entry.bits() >> shift & (digits - 1); };
    std::fill_n(starts, digits, 0);
    for (i64 i = 0; i < count; ++i) ++starts[digit(from[i])];
    if (starts[digit(from[0])] == count) continue;
    for (i64 i = 0, sum = 0; i < digits; ++i) starts[i] = (sum += starts[i]) - starts[i];
    for (i64 i = 0; i < count; ++i) to[starts[digit(from[i])]++] = from[i];
    std::swap(from, to);
  }
  return from;
}

// Leaves the first entries of a part of a row, sorted, in `held`.
template <typename Entry>
void sort_part(const Sort<Entry>& sort, i64 row, i64 first, i64 end, Entry* held, Entry* other) {
  constexpr i64 kShortestForRadix = 64;
  using Bits = typename Entry::Bits;
  const bool selects = room_for(end - first, sort.count) < end - first;
  Bits bits[kChunk];
  Bits bound = 0;  // once some are dropped, only smaller keys matter
  bool has_dropped = false;
  i64 size = 0;
  const auto drop = [&] {
    std::nth_element(held, held + sort.count - 1, held + size);
    bound = held[(size = sort.count) - 1].bits();
    has_dropped = true;
  };
  for (i64 start = first; start < end; start += kChunk) {
    const i64 count = op::min(end - start, kChunk);
    sort.read(sort.problem, row, start, count, bits);
    const auto hold = [&](i64 i) { held[size++] = Entry::of(bits[i], start + i); };
    if (selects && size > 2 * sort.count) drop();
    if (has_dropped) {
      visit_where(
          count, [&](i64 i) { return bits[i] < bound; }, hold);
    } else {
      for (i64 i = 0; i < count; ++i) hold(i);
    }
  }
  if (size > 4 * sort.count || (has_dropped && size > sort.count)) drop();
  if (has_dropped || size < kShortestForRadix) return std::sort(held, held + size);
  if (radix_sort(held, other, size) == other) std::copy_n(other, size, held);
}

// Each thread sorts a part of the row, and then takes a share of each merge.
template <typename Entry>
void sort_together(const Sort<Entry>& sort, i64 row, int parts, i64 room, Entry* held) {
  Entry* other = held + parts * room;
  const auto start_of = [&](i64 part) { return sort.length * op::min<i64>(part, parts) / parts; };
  const auto each_part = [&](const auto& work) {
    on_threads(parts, [&](int thread, int threads) {
      for (i64 part = thread; part < parts; part += threads) work(part);
    });
  };
  each_part([&](i64 part) {
    sort_part(sort, row, start_of(part), start_of(part + 1), held + part * room,
              other + part * room);
  });
  for (int span = 1; span < parts; span *= 2, std::swap(held, other)) {
    const auto kept = [&](i64 at) {
      return op::min(start_of(at + span) - start_of(at), sort.count);
    };
    each_part([&](i64 part) {
      for (i64 at = 0; at < parts; at += 2 * span) {
        const RunPair<Entry, i64> runs{held + at * room, kept(at), held + (at + span) * room,
                                       kept(at + span)};
        const i64 all = op::min(runs.first_count + runs.second_count, sort.count);
        const i64 rank = all * part / parts, count = all * (part + 1) / parts - rank;
        Entry* merged = other + at * room + rank;
        i64* out = sort.out + row * sort.count + rank;
        if (2 * span < parts)
          runs.merge(rank, count, [&](i64 i, Entry entry) { merged[i] = entry; });
        else
          runs.merge(rank, count, [&](i64 i, Entry entry) { out[i] = entry.position(); });
      }
    });
  }
}

}  // namespace

template <typename Entry>
void Sort<Entry>::run(Spare spare) const {
  const int threads = graphc_host_threads->count();
  const i64 shares = op::max(count / kSmallestShare, length / kSmallestSelection);
  int parts = 2 * rows > threads ? 1 : op::min<i64>(threads, shares);
  const auto room = [&] { return room_for(parts_of<i64>(length, op::max(parts, 1)), count); };
  const auto bytes = [&] { return 2 * room() * i64{sizeof(Entry)}; };
  while (parts > 1 && parts * bytes() > spare.bytes()) --parts;
  if (parts > 1) {
    Entry* entries = spare.take<Entry>(2 * parts * room());
    for (i64 row = 0; row < rows; ++row) sort_together(*this, row, parts, room(), entries);
    return;
  }
  spare.share(rows, rows * length, bytes(), [&](Spare own, i64 first, i64 end) {
    Entry* held = own.take<Entry>(2 * room());
    for (i64 row = first; row < end; ++row) {
      sort_part(*this, row, 0, length, held, held + room());
      for (i64 i = 0; i < count; ++i) out[row * count + i] = held[i].position();
    }
  });
}

template struct Sort<NarrowEntry>;
template struct Sort<WideEntry>;

}  // namespace graphc::host
