// Non-maximum suppression in one launch, by a block for each class of each image. It sorts only the
// candidates, a few thousand at a time, and stops when it has kept enough.
#pragma once

#include "graphc/boxes.h"
#include "graphc/sort.cuh"

namespace graphc {

template <int kThreads, int kItems, typename Problem>
class Suppression {
 public:
  using Index = typename Problem::Index;
  using Tile = SortedTile<NarrowEntry, kThreads, kItems>;

  struct Shared {
    Tile tile;
    Box boxes[kThreads];
    unsigned survivors[kThreads / 32];
    int filled;
  };

  __device__ Suppression(const Problem& problem, Shared& shared)
      : problem_(problem), shared_(shared), out_(problem.out + row_ * problem.limit()) {}

  __device__ void run() {
    const Index limit = problem_.limit();
    for (NarrowEntry from{0}; from < NarrowEntry::last() && kept_ < limit;) {
      const int count = sort_next(from);
      for (int first = 0; first < count && kept_ < limit; first += kThreads) {
        judge(shared_.tile.slots + first, min(count - first, kThreads));
      }
    }
    for (Index rest = kept_ + threadIdx.x; rest < limit; rest += kThreads) out_[rest] = -1;
  }

 private:
  // Leaves the best candidates, starting at `from`, in the tile, and moves `from` past them.
  __device__ int sort_next(NarrowEntry& from) {
    constexpr int kLoads = kItems / 2, kStep = kLoads * kThreads, kKeep = Tile::kSize / 2;
    NarrowEntry bound = NarrowEntry::last();
    int count = 0;
    for (Index start = 0;; start += kStep) {
      const bool is_done = start >= problem_.boxes();
      if (is_done || count > Tile::kSize - kStep) {
        shared_.tile.sort(count, is_done ? count : kKeep + 1);
        if (is_done) break;
        bound = shared_.tile.slots[count = kKeep];
      }
      if (threadIdx.x == 0) shared_.filled = count;
      NarrowEntry entries[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const Index at = start + i * kThreads + threadIdx.x;
        const bool is_candidate = at < problem_.boxes() && problem_.is_candidate(row_, at);
        entries[i] = is_candidate ? entry_of(problem_, row_, at) : NarrowEntry::last();
      }
      __syncthreads();
#pragma unroll
      for (const NarrowEntry entry : entries) {
        if (entry < bound && !(entry < from))
          shared_.tile.slots[atomicAdd(&shared_.filled, 1)] = entry;
      }
      __syncthreads();
      count = shared_.filled;
      __syncthreads();
    }
    from = bound;
    return count;
  }

  // Each thread takes a candidate. The warps then settle theirs one after the other.
  __device__ void judge(const NarrowEntry* candidates, int count) {
    const int thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    const float most = problem_.most_overlap();
    bool alive = thread < count;
    const i64 position = alive ? candidates[thread].position() : 0;
    const Box box = box_of(problem_, row_, position);
    for (Index done = 0; done < kept_; done += kThreads) {
      const int earlier = int(op::min<Index>(kept_ - done, kThreads));
      __syncthreads();
      if (thread < earlier) shared_.boxes[thread] = box_of(problem_, row_, out_[done + thread]);
      __syncthreads();
      for (int i = 0; i < earlier && alive; ++i) alive = !box.overlaps(shared_.boxes[i], most);
    }
    __syncthreads();
    shared_.boxes[thread] = box;
    __syncthreads();
    unsigned rivals = 0;
    for (int i = 0; i < lane && alive; ++i) {
      rivals |= unsigned(box.overlaps(shared_.boxes[32 * warp + i], most)) << i;
    }
    for (int turn = 0; 32 * turn < count && kept_ < problem_.limit(); ++turn) {
      if (warp == turn) {
        unsigned living = __ballot_sync(~0u, alive);
#pragma unroll 4
        for (int i = 0; i < 31; ++i) living &= ~__ballot_sync(~0u, (living & rivals) >> i & 1);
        const Index rank = kept_ + __popc(living & ((1u << lane) - 1));
        if (living >> lane & 1 && rank < problem_.limit()) out_[rank] = position;
        if (lane == 0) shared_.survivors[turn] = living;
      }
      __syncthreads();
      unsigned living = shared_.survivors[turn];
      kept_ += __popc(living);
      for (; warp > turn && alive && living != 0; living &= living - 1) {
        alive = !box.overlaps(shared_.boxes[32 * turn + __ffs(living) - 1], most);
      }
    }
  }

  const Problem& problem_;
  Shared& shared_;
  const Index row_ = blockIdx.x;
  i64* const out_;
  Index kept_ = 0;
};

template <int kThreads, int kItems, typename Problem>
__device__ void suppress(const Problem& problem) {
  __shared__ typename Suppression<kThreads, kItems, Problem>::Shared shared;
  Suppression<kThreads, kItems, Problem>(problem, shared).run();
}

}  // namespace graphc
