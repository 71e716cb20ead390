// The part of a tiled matmul that moves data: operands stream through a ring of stages in shared
// memory.
#pragma once

#include "graphc/matmul_block.cuh"

namespace graphc {

// Starts a copy to shared memory, or a fill with zeros that reads nothing.
template <int Bytes>
__device__ inline void copy_async(unsigned to, const void* from, bool read) {
  const int bytes_read = read ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(bytes_read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Bytes),
                 "r"(bytes_read));
  }
}

__device__ inline void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int GroupsInFlight>
__device__ inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(GroupsInFlight) : "memory");
}

// Brings one operand into its stages, with zeros past its edges. A thread keeps one position in
// the line, and each of its slots is another line.
template <typename Operand, typename Layout, typename Tile>
class StageLoader {
  using Element = typename Operand::Element;
  using Index = typename Operand::Index;
  using Vector = Vec<Element, Operand::kVector>;

  static constexpr int kVectorsPerLine = Layout::kLineLength / Operand::kVector;
  static constexpr int kLinesPerSlot = Tile::kThreads / kVectorsPerLine;
  static_assert(kLinesPerSlot >= 1, "the block must cover a line at once");
  static constexpr int kSlots = (Layout::kLines + kLinesPerSlot - 1) / kLinesPerSlot;
  // Unrolled slots keep their addresses in the registers that the sums leave free.
  static constexpr int kSumsPerThread = Tile::kWarpRows * Tile::kWarpColumns / 32;
  static constexpr bool kUnrolled = kSlots <= (kSumsPerThread > 64 ? 4 : 8);
  // What cp.async cannot move waits in registers while the block multiplies.
  static constexpr bool kAsync = Operand::kInMemory && sizeof(Vector) >= 4;
  static constexpr bool kHeld = !kAsync && kUnrolled;

 public:
  __device__ StageLoader(Operand operand, Index first_outer)
      : operand_(operand), first_outer_(first_outer) {}

  __device__ void start(Index first_k, unsigned stage) {
    if (idle()) return;
#pragma unroll(kUnrolled ? kSlots : 2)
    for (int slot = 0; slot < kSlots; ++slot) {
      const Index slot_line = line() + slot * kLinesPerSlot;
      const Index outer = first_outer_ + (Layout::kAlongK ? slot_line : position());
      const Index k = first_k + (Layout::kAlongK ? position() : slot_line);
      const bool exists = in_range<Layout::kOuter>(outer, operand_.extent()) &
                          in_range<Layout::kDepth>(k, operand_.problem.depth());
      if constexpr (kAsync) {
        const Source<Element> from = operand_.source(outer, k);
        copy_async<sizeof(Vector)>(shared_address(stage) + offset(slot), from.address,
                                   exists & from.inside);
      } else if constexpr (kHeld) {
        held_[slot] = exists ? operand_.read(outer, k) : Vector{};
      } else {
        put(stage, slot, exists ? operand_.read(outer, k) : Vector{});
      }
    }
  }

  __device__ void complete(unsigned stage) const {
    if constexpr (kHeld) {
      if (idle()) return;
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) put(stage, slot, held_[slot]);
    }
  }

 private:
  __device__ static int line() {
    return threadIdx.x / kVectorsPerLine;
  }
  __device__ static int position() {
    return threadIdx.x % kVectorsPerLine * Operand::kVector;
  }
  __device__ static bool idle() {
    return kLinesPerSlot > Layout::kLines && line() >= Layout::kLines;
  }
  __device__ static unsigned offset(int slot) {
    return advance(Layout::Lines::offset(line(), position()),
                   Layout::Lines::offset(slot * kLinesPerSlot, 0));
  }
  __device__ static void put(unsigned stage, int slot, const Vector& value) {
    store(shared_pointer<Element>(stage + offset(slot)), value);
  }

  Operand operand_;
  Index first_outer_;
  Vector held_[kHeld ? kSlots : 1];
};

// `Accumulator` holds a thread's sums. It names the layouts `A` and `B` that it reads without bank
// conflicts, multiplies one stage of them, and writes its sums in the ResultLayout.
//
// The block needs the larger of kStages * (A::kBytes + B::kBytes) and kSlices * kRows * kColumns *
// 4 bytes of dynamic shared memory.
template <typename Tile, typename Accumulator, typename Problem, typename Sharing>
__device__ inline void pipelined_matmul(const Problem& problem, const Sharing& sharing) {
  using Index = typename Problem::Index;
  using A = typename Accumulator::A;
  using B = typename Accumulator::B;
  constexpr unsigned kStageBytes = A::kBytes + B::kBytes;
  constexpr int kLookahead = Tile::kStages - 1;

  const TileOrigin<Index> origin = tile_origin<Tile>(problem, sharing.tile());
  StageLoader<Operand<Problem, true>, A, Tile> a({problem, origin.batch}, origin.row);
  StageLoader<Operand<Problem, false>, B, Tile> b({problem, origin.batch}, origin.column);
  Accumulator sums;

  // The first rounds only load and the last only multiply. One loop serves them all, so the
  // operands' addressing is compiled once.
  const auto [first, steps] = sharing.share_of((problem.depth() + Tile::kDepth - 1) / Tile::kDepth);
  unsigned filling = 0;
#pragma unroll 1
  for (Index step = 0; step < steps + kLookahead; ++step) {
    const bool loads = step < steps;
    const bool multiplies = step >= kLookahead;
    const unsigned oldest = filling == kLookahead * kStageBytes ? 0 : filling + kStageBytes;
    if (multiplies) {
      // After this the oldest stage has arrived, and nobody still reads the one to be filled.
      wait_for_copies<kLookahead - 1>();
      __syncthreads();
    }
    if (loads) {
      a.start((first + step) * Tile::kDepth, filling);
      b.start((first + step) * Tile::kDepth, filling + A::kBytes);
    }
    commit_copies();
    if (multiplies) sums.multiply(oldest, oldest + A::kBytes);
    if (loads) {
      a.complete(filling);
      b.complete(filling + A::kBytes);
    }
    filling = oldest;
  }

  __syncthreads();
  sums.write_results();
  finish_tile<Tile>(problem, origin, sharing);
}

}  // namespace graphc
