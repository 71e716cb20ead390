// Sorts rows, or selects their first entries, over many blocks. In the first launch each block
// sorts a tile. Each later one joins sorted runs, and no run keeps more entries than the result
// has.
#pragma once

#include "graphc/entries.h"

namespace graphc {

// A merge sort in shared memory. An odd kItems keeps the threads' own entries in different banks.
template <typename Entry, int kThreads, int kItems>
struct SortedTile {
  static constexpr int kSize = kThreads * kItems;

  Entry slots[kSize];

  // Sorts the first `count`, of which only the first `keep` matter afterwards. It starts and ends
  // with a barrier.
  __device__ void sort(int count, int keep) {
    const int first = threadIdx.x * kItems;
    Entry own[kItems];
    __syncthreads();
    if (first < count) {
#pragma unroll
      for (int i = 0; i < kItems; ++i)
        own[i] = first + i < count ? slots[first + i] : Entry::last();
      sort_registers(own);
      put(own);
    }
#pragma unroll 1
    for (int threads = 1; threads * kItems < count; threads *= 2) {
      const int run = threads * kItems;
      const int start = (threadIdx.x & -(2 * threads)) * kItems;
      const auto kept_from = [&](int at) { return max(min(count - at, min(run, keep)), 0); };
      merge({slots + start, kept_from(start), slots + start + run, kept_from(start + run)},
            first - start, keep);
    }
    __syncthreads();
  }

  // Each thread replaces its own entries by those of the merged run from `rank` on.
  __device__ void merge(RunPair<Entry, int> runs, int rank, int keep) {
    const bool has_any = rank < min(keep, runs.first_count + runs.second_count);
    Entry own[kItems];
    __syncthreads();
    if (has_any) runs.merge(rank, kItems, [&](int i, Entry entry) { own[i] = entry; });
    __syncthreads();
    if (has_any) put(own);
  }

 private:
  __device__ static void sort_registers(Entry (&own)[kItems]) {
#pragma unroll
    for (int round = 0; round < kItems; ++round) {
#pragma unroll
      for (int i = round % 2; i + 1 < kItems; i += 2) {
        const Entry a = own[i], b = own[i + 1];
        own[i] = b < a ? b : a;
        own[i + 1] = b < a ? a : b;
      }
    }
  }

  __device__ void put(const Entry (&own)[kItems]) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) slots[threadIdx.x * kItems + i] = own[i];
  }
};

// RunPair::from_first by a whole warp, which waits for global memory a fifth as often.
template <typename Entry, typename Index>
__device__ Index from_first_together(const RunPair<Entry, Index>& runs, Index rank) {
  Index low = op::max<Index>(rank - runs.second_count, 0);
  Index high = op::min(rank, runs.first_count);
  while (low < high) {
    const Index step = parts_of<Index>(high - low, 32);
    const Index at = low + Index(threadIdx.x % 32) * step;
    const int taken = __popc(__ballot_sync(~0u, at < high && runs.takes(at, rank)));
    high = op::min(low + taken * step, high);
    if (taken > 0) low += (taken - 1) * step + 1;
  }
  return low;
}

// Leaves `count` entries of the merged run, from `rank` on, in the tile.
template <typename Entry, int kThreads, int kItems, typename Index>
__device__ void merge_into(SortedTile<Entry, kThreads, kItems>& tile,
                           const RunPair<Entry, Index>& runs, Index rank, int count) {
  __shared__ Index bounds[2];
  if (const int warp = threadIdx.x / 32; warp < 2) {
    const Index bound = from_first_together(runs, rank + warp * count);
    if (threadIdx.x % 32 == 0) bounds[warp] = bound;
  }
  __syncthreads();
  const int firsts = int(bounds[1] - bounds[0]);
  const Entry* first = runs.first + bounds[0];
  const Entry* second = runs.second + (rank - bounds[0]);
#pragma unroll
  for (int step = 0; step < kItems; ++step) {
    const int i = step * kThreads + threadIdx.x;
    if (i < count) tile.slots[i] = *(i < firsts ? first + i : second + (i - firsts));
  }
  tile.merge({tile.slots, firsts, tile.slots + firsts, count - firsts}, threadIdx.x * kItems,
             count);
  __syncthreads();
}

// There is a block for each tile of each row. A launch joins kWays runs: 1 if no row is longer than
// a tile, and more than 2 only if that many fit into one.
template <typename Entry, int kThreads, int kItems, int kWays, typename Problem>
__device__ void sort_rows(const Problem& problem) {
  using Index = typename Problem::Index;
  constexpr Index kTile = kThreads * kItems;
  __shared__ SortedTile<Entry, kThreads, kItems> tile;
  const Index length = problem.length(), count = problem.count();
  const Index tiles = kWays == 1 ? 1 : parts_of(length, kTile);
  const Index row = Index(blockIdx.x) / tiles, part = Index(blockIdx.x) % tiles;
  const int phase = problem.phase();
  // A row's runs lie side by side, in one half of the workspace or the other.
  const auto runs_after = [&](int launch) {
    const i64 room = op::min<i64>(length, i64(tiles) * count);
    return static_cast<Entry*>(problem.spare()) + (launch % 2 * i64(problem.rows()) + row) * room;
  };

  // The runs that this launch reads and writes stand for this many tiles each.
  Index read_span = 1, span = 1;
  for (int launch = 0; launch < phase; ++launch) span = (read_span = span) * kWays;
  const Index read_pitch = op::min(count, read_span * kTile);
  const Index reads = parts_of(tiles, read_span);
  const auto read_count = [&](Index run) {
    return run < reads ? op::min(read_pitch, length - run * read_span * kTile) : 0;
  };

  Index run = part, rank = 0;
  int held = 0;
  if (kWays == 2 && phase > 0) {
    run = part / span;
    rank = part % span * kTile;
    const Entry* first = runs_after(phase - 1) + 2 * run * read_pitch;
    const RunPair<Entry, Index> runs{first, read_count(2 * run), first + read_pitch,
                                     read_count(2 * run + 1)};
    held = int(op::min(op::min(runs.first_count + runs.second_count, count) - rank, kTile));
    if (held <= 0) return;
    merge_into(tile, runs, rank, held);
  } else {
    const bool reads_keys = kWays <= 2 || phase == 0;
    const Index each = reads_keys ? kTile : kWays * count;
    const Index all = reads_keys ? length : (reads - 1) * count + read_count(reads - 1);
    held = int(op::min(all - part * each, each));
    if (held <= 0) return;
#pragma unroll
    for (int step = 0; step < kItems; ++step) {
      const int i = step * kThreads + threadIdx.x;
      const Index at = part * each + i;
      if (i >= held) continue;
      tile.slots[i] = reads_keys ? Entry::of(order_bits<typename Entry::Bits, Problem::kDescending>(
                                                 problem.key(row, at)),
                                             at)
                                 : runs_after(phase - 1)[at];
    }
    const int keep = int(op::min<Index>(held, count));
    tile.sort(held, keep);
    held = keep;
  }

  for (int i = threadIdx.x; i < held; i += kThreads) {
    if (span >= tiles)
      problem.out[row * count + rank + i] = tile.slots[i].position();
    else
      runs_after(phase)[run * op::min(count, span * kTile) + rank + i] = tile.slots[i];
  }
}

}  // namespace graphc
