// The positions of the true elements. If several blocks share them, a first launch counts each
// block's, so that the second knows where they go.
#pragma once

#include "graphc/routine.h"

namespace graphc {

// The sum of each warp's `value`, over the warps before this one and over all.
template <int kThreads, typename Index>
__device__ void sum_warps(Index value, Index& before, Index& all) {
  __shared__ Index values[kThreads / 32];
  __syncthreads();
  if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = value;
  __syncthreads();
  before = all = 0;
#pragma unroll
  for (int warp = 0; warp < kThreads / 32; ++warp) {
    if (warp == threadIdx.x / 32) before = all;
    all += values[warp];
  }
}

template <int kThreads, int kItems, int kMostBlocks, typename Problem>
__device__ void find_chosen(const Problem& problem) {
  using Index = typename Problem::Index;
  constexpr Index kTile = kThreads * kItems;
  const int lane = threadIdx.x % 32;
  const Index length = problem.length(), count = problem.count(), block = blockIdx.x;
  const Index tiles = parts_of(length, kTile);
  const Index blocks = op::min<Index>(op::max<Index>(tiles, 1), kMostBlocks);
  const bool only_counts = blocks > 1 && problem.phase() == 0;
  Index* counts = static_cast<Index*>(problem.spare());

  Index found = 0, before;
  if (blocks > 1 && !only_counts) {
    for (Index earlier = threadIdx.x; earlier < block; earlier += kThreads)
      found += counts[earlier];
    for (int distance = 16; distance > 0; distance /= 2)
      found += __shfl_xor_sync(~0u, found, distance);
    sum_warps<kThreads>(Index(found), before, found);
  }
  for (Index tile = block * tiles / blocks; tile < (block + 1) * tiles / blocks; ++tile) {
    const Index first = tile * kTile + Index(threadIdx.x / 32) * 32 * kItems + lane;
    bool chosen[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      chosen[i] = first + 32 * i < length && problem.chosen(first + 32 * i);
    unsigned votes[kItems];
    Index in_warp = 0, in_tile;
#pragma unroll
    for (int i = 0; i < kItems; ++i) in_warp += __popc(votes[i] = __ballot_sync(~0u, chosen[i]));
    sum_warps<kThreads>(in_warp, before, in_tile);
    if (!only_counts) {
      Index rank = found + before;
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const Index own = rank + __popc(votes[i] & ((1u << lane) - 1));
        if (chosen[i] && own < count) problem.out[own] = first + 32 * i;
        rank += __popc(votes[i]);
      }
    }
    found += in_tile;
  }
  if (only_counts) {
    if (threadIdx.x == 0) counts[block] = found;
  } else if (block == blocks - 1) {
    for (Index rest = found + threadIdx.x; rest < count; rest += kThreads) problem.out[rest] = -1;
  }
}

}  // namespace graphc
