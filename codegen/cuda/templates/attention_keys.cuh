// Finds the keys that a block of attention has to read.
#pragma once

#include "graphc/attention_tile.cuh"
#include "graphc/split.cuh"

namespace graphc {

// The keys that some of Count queries may see. The whole warp calls this.
template <int Count, typename Problem, typename Index>
__device__ inline KeyRange<Index> keys_seen(const Problem& problem, Index batch, Index first_row) {
  if constexpr (!Problem::kBoundsKeys) {
    return {0, first_row < problem.queries() ? problem.keys() : 0};
  } else {
    KeyRange<Index> seen{problem.keys(), 0};
#pragma unroll 1
    for (int row = threadIdx.x % 32; row < Count; row += 32) {
      if (first_row + row >= problem.queries()) break;
      const KeyRange<Index> own = problem.visible_keys(batch, first_row + row);
      seen = {op::min(seen.first, own.first), op::max(seen.end, own.end)};
    }
    if constexpr (sizeof(Index) == sizeof(int)) {
      return {__reduce_min_sync(~0u, seen.first), __reduce_max_sync(~0u, seen.end)};
    } else {
#pragma unroll
      for (int distance = 1; distance < 32; distance *= 2) {
        seen = {op::min(seen.first, __shfl_xor_sync(~0u, seen.first, distance)),
                op::max(seen.end, __shfl_xor_sync(~0u, seen.end, distance))};
      }
      return seen;
    }
  }
}

template <typename Tile, typename Index>
__device__ inline StepRange<Index> steps_over(KeyRange<Index> keys) {
  if (keys.is_empty()) return {0, 0};
  const Index first = keys.first / Tile::kKeys;
  return {first, (keys.end - 1) / Tile::kKeys + 1 - first};
}

// Leaves out the steps at either end that the mask hides from all of a tile's queries. Reading the
// mask costs far less than reading the keys and values. The whole block calls this.
template <typename Tile, typename Problem, typename Index>
__device__ inline StepRange<Index> without_hidden_ends(const Problem& problem, Index batch,
                                                       Index first_row, KeyRange<Index> keys,
                                                       StepRange<Index> steps) {
  static_assert(Tile::kThreads % Tile::kKeys == 0, "a thread looks at one key of a step");
  constexpr int kPeriod = Problem::kRowsWithOneMask;
  if (steps.count == 0) return steps;
  const Index last_row = op::min<Index>(first_row + Tile::kRows, problem.queries()) - 1;
  const auto is_hidden = [&](Index step) {
    const Index n = step * Tile::kKeys + threadIdx.x % Tile::kKeys;
    bool seen = false;
#pragma unroll 4
    for (Index run = first_row / kPeriod + threadIdx.x / Tile::kKeys;
         run <= last_row / kPeriod && keys.contains(n); run += Tile::kThreads / Tile::kKeys) {
      seen |= !problem.hides(batch, op::max(run * kPeriod, first_row), n);
    }
    return !__syncthreads_or(seen);
  };

  // As a rule nothing is hidden, and a look at two corners shows that.
  const Index first_key = op::max<Index>(steps.first * Tile::kKeys, keys.first);
  const Index last_key = op::min<Index>((steps.first + steps.count) * Tile::kKeys, keys.end) - 1;
  bool hides_corner = false;
  if (threadIdx.x < 2) {
    const bool is_last = threadIdx.x == 1;
    hides_corner =
        problem.hides(batch, is_last ? last_row : first_row, is_last ? last_key : first_key);
  }
  if (!__syncthreads_or(hides_corner)) return steps;
#pragma unroll 1
  for (bool at_end = true; steps.count > 0;) {
    if (is_hidden(at_end ? steps.first + steps.count - 1 : steps.first)) {
      steps = {steps.first + !at_end, steps.count - 1};
    } else if (at_end) {
      at_end = false;
    } else {
      break;
    }
  }
  return steps;
}

}  // namespace graphc
