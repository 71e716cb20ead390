// The part of a tiled matmul that moves data: operands stream through a ring of stages in shared
// memory.
#pragma once

#include "graphc/matmul_block.cuh"

namespace graphc {

// If `wanted`, starts a copy to shared memory, or a fill with zeros that reads nothing.
template <int Bytes>
__device__ inline void copy_async(unsigned to, const void* from, bool read, bool wanted = true) {
  const int bytes_read = read ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global [%0], [%1], 16, %2; "
        "}" ::"r"(to),
        "l"(from), "r"(bytes_read), "r"(int{wanted}));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.ca.shared.global [%0], [%1], %4, %2; "
        "}" ::"r"(to),
        "l"(from), "r"(bytes_read), "r"(int{wanted}), "n"(Bytes));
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
  static constexpr bool kAsync = Operand::kInMemory && Layout::kHoldsCopies && sizeof(Vector) >= 4;
  static constexpr bool kHeld = !kAsync && kUnrolled;

 public:
  static constexpr unsigned kBytes = Layout::kBytes;

  __device__ StageLoader(Operand operand, Index first_outer)
      : operand_(operand), first_outer_(first_outer) {}

  // A step takes these three calls, in this order. None of them branches where it can be avoided,
  // so that ptxas can spread their work between the products.
  __device__ void fetch(Index first_k, unsigned stage, bool wanted) {
    if constexpr (kHeld) {
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        const Place at = place(first_k, slot);
        held_exists_[slot] = at.exists;
        held_[slot] = operand_.read(
            within(at.outer, operand_.extent(), Layout::kAlongK ? 1 : Operand::kVector),
            within(at.k, operand_.problem.depth(), Layout::kAlongK ? Operand::kVector : 1));
      }
    } else if constexpr (!kAsync) {
      if (!wanted || idle()) return;
#pragma unroll 2
      for (int slot = 0; slot < kSlots; ++slot) {
        const Place at = place(first_k, slot);
        put(stage, slot, at.exists ? operand_.read(at.outer, at.k) : Vector{});
      }
    }
  }

  __device__ void copy(Index first_k, unsigned stage, bool wanted) const {
    if constexpr (kAsync) {
#pragma unroll(kUnrolled ? kSlots : 2)
      for (int slot = 0; slot < kSlots; ++slot) {
        const Place at = place(first_k, slot);
        const Source<Element> from = operand_.source(at.outer, at.k);
        copy_async<sizeof(Vector)>(shared_address(stage) + offset(slot), from.address,
                                   at.exists & from.inside, wanted & !idle());
      }
    }
  }

  __device__ void complete(unsigned stage) const {
    if constexpr (kHeld) {
      if (idle()) return;
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        put(stage, slot, zero_unless(held_exists_[slot], held_[slot]));
      }
    }
  }

 private:
  struct Place {
    Index outer;
    Index k;
    bool exists;
  };

  __device__ Place place(Index first_k, int slot) const {
    const Index slot_line = line() + slot * kLinesPerSlot;
    const Index outer = first_outer_ + (Layout::kAlongK ? slot_line : position());
    const Index k = first_k + (Layout::kAlongK ? position() : slot_line);
    const bool has_outer = in_range<Layout::kOuter>(outer, operand_.extent());
    return {outer, k, has_outer && in_range<Layout::kDepth>(k, operand_.problem.depth())};
  }

  // Past an edge, a held slot reads the last vector again.
  __device__ static Index within(Index position, Index extent, int width) {
    return position < extent - width ? position : extent - width;
  }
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
    Layout::put(stage + offset(slot), value);
  }

  Operand operand_;
  Index first_outer_;
  Vector held_[kHeld ? kSlots : 1];
  bool held_exists_[kHeld ? kSlots : 1];
};

// Loads one step of both operands into a stage, around other work. Copies that come after that work
// in the source are the ones that ptxas moves into its gaps.
template <bool CopiesLast, typename A, typename B, typename Index, typename Work>
__device__ inline void load_step(A& a, B& b, Index k, unsigned stage, bool wanted, Work work) {
  a.fetch(k, stage, wanted);
  b.fetch(k, stage + A::kBytes, wanted);
  if constexpr (CopiesLast) work();
  a.copy(k, stage, wanted);
  b.copy(k, stage + A::kBytes, wanted);
  commit_copies();
  if constexpr (!CopiesLast) work();
  a.complete(stage);
  b.complete(stage + A::kBytes);
}

// `Accumulator` holds a thread's sums. It names the layouts `A` and `B` that it reads without bank
// conflicts, multiplies one stage of them with kAdditions to each sum, and writes its sums in the
// ResultLayout. With kLeavesIssueSlots, other instructions are free while it multiplies.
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
  // Panels have a loader of their own.
  using RightOperand = Choose<kHasPanels<Problem>, Problem, Operand<Problem, false>>;
  StageLoader<RightOperand, B, Tile> b({problem, origin.batch}, origin.column);
  Accumulator sums;
  using Long = Stretches<Accumulator::kAdditions, kMostRoundedSteps<Problem, Tile::kDepth>>;
  Bank<typename Accumulator::Sums, Long> bank;

  const StepRange<Index> steps =
      sharing.share_of((problem.depth() + Tile::kDepth - 1) / Tile::kDepth);
  prefetch_columns<Tile>(problem, sharing.tile(), steps.first * Tile::kDepth,
                         (steps.first + steps.count) * Tile::kDepth, Tile::kThreads);
  await_earlier_kernels();
#pragma unroll 1
  for (int step = 0; step < kLookahead && steps.count > 0; ++step) {
    load_step<false>(a, b, (steps.first + step) * Tile::kDepth, step * kStageBytes,
                     step < steps.count, [] {});
  }
  unsigned filling = kLookahead * kStageBytes;
#pragma unroll 1
  for (Index step = 0; step < steps.count; ++step) {
    const unsigned oldest = filling == kLookahead * kStageBytes ? 0 : filling + kStageBytes;
    // After this the oldest stage has arrived, and nobody still reads the one to be filled.
    wait_for_copies<kLookahead - 1>();
    __syncthreads();
    load_step<Accumulator::kLeavesIssueSlots && (kLookahead > 1)>(
        a, b, (steps.first + step + kLookahead) * Tile::kDepth, filling,
        step + kLookahead < steps.count, [&] { sums.multiply(oldest, oldest + A::kBytes); });
    filling = oldest;
    if (Long::one_ends(step + 1, steps.count)) bank.deposit(sums.sums(), step + 1, steps.count);
  }

  __syncthreads();
  sums.write_results();
  finish_tile<Tile>(problem, origin, sharing);
}

}  // namespace graphc
