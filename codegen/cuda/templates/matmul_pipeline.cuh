// The part of a matmul that moves data: operands stream through a ring of stages in shared memory,
// and the sums leave through shared memory too, so that the epilogue sees whole rows.
#pragma once

#include "graphc/matmul_tile.cuh"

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

// The first test is there for constant extents: whole tiles then check nothing.
template <int TileExtent, typename Index>
__device__ inline bool in_range(Index position, Index extent) {
  return extent % TileExtent == 0 || position < extent;
}

// Gives A and B one interface, in which `outer` is m or n.
template <typename Problem, bool IsA>
struct Operand {
  using Element = typename Problem::Element;
  using Index = typename Problem::Index;
  static constexpr int kVector = IsA ? Problem::kAVector : Problem::kBVector;
  static constexpr bool kInMemory = IsA ? Problem::kAInMemory : Problem::kBInMemory;

  const Problem& problem;
  Index batch;

  __device__ Index extent() const { return IsA ? problem.rows() : problem.columns(); }

  __device__ Source<Element> source(Index outer, Index k) const {
    if constexpr (IsA) {
      return problem.a_source(batch, outer, k);
    } else {
      return problem.b_source(batch, k, outer);
    }
  }

  __device__ Vec<Element, kVector> read(Index outer, Index k) const {
    if constexpr (kInMemory) {
      const Source<Element> from = source(outer, k);
      return from.inside ? load<kVector>(from.address) : Vec<Element, kVector>{};
    } else if constexpr (IsA) {
      return problem.load_a(batch, outer, k);
    } else {
      return problem.load_b(batch, k, outer);
    }
  }
};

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

template <typename Index>
struct TileOrigin {
  Index batch;
  Index row;
  Index column;
};

// Blocks go down a band of tiles before they go across, so that those which run together share
// both operands in the L2 cache.
template <typename Tile, typename Problem>
__device__ inline TileOrigin<typename Problem::Index> tile_origin(const Problem& problem) {
  using Index = typename Problem::Index;
  constexpr unsigned kBand = 8;
  const unsigned down = (problem.rows() - 1) / Tile::kRows + 1;
  const unsigned across = (problem.columns() - 1) / Tile::kColumns + 1;
  const unsigned tile = blockIdx.x % (down * across);
  const unsigned band_top = down <= kBand ? 0 : tile / across / kBand * kBand;
  const unsigned height = down % kBand == 0 || down - band_top > kBand ? kBand : down - band_top;
  const unsigned in_band = tile - band_top * across;
  return {static_cast<Index>(blockIdx.x / (down * across)),
          static_cast<Index>(band_top + in_band % height) * Tile::kRows,
          static_cast<Index>(in_band / height) * Tile::kColumns};
}

// Adds up the slices and calls `finish`, with neighbouring threads on neighbouring columns.
template <typename Tile, typename Problem>
__device__ inline void finish_tile(const Problem& problem,
                                   const TileOrigin<typename Problem::Index>& origin) {
  constexpr int kVector = Problem::kOutVector;
  constexpr int kVectorsPerRow = Tile::kColumns / kVector;
  constexpr int kRowsPerPass = Tile::kThreads / kVectorsPerRow;
  static_assert(kRowsPerPass >= 1, "the block must cover a row at once");
  constexpr int kPasses = (Tile::kRows + kRowsPerPass - 1) / kRowsPerPass;

  const int first_row = threadIdx.x / kVectorsPerRow;
  const int column = threadIdx.x % kVectorsPerRow * kVector;
  if (kRowsPerPass > Tile::kRows && first_row >= Tile::kRows) return;
  if (!in_range<Tile::kColumns>(origin.column + column, problem.columns())) return;

    // Unrolling overlaps the epilogue's loads, but every copy of it costs compile time.
#pragma unroll(kPasses >= 16 ? 4 : kPasses >= 4 ? 2 : 1)
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = first_row + pass * kRowsPerPass;
    if (!in_range<Tile::kRows>(origin.row + row, problem.rows())) break;
    const auto partial_sum = [&](int slice) {
      const unsigned offset = ResultLayout<Tile>::offset(slice * Tile::kRows + row, column);
      return load<kVector>(shared_pointer<float>(offset));
    };
    Vec<float, kVector> sum = partial_sum(0);
#pragma unroll
    for (int slice = 1; slice < Tile::kSlices; ++slice) {
      const Vec<float, kVector> part = partial_sum(slice);
#pragma unroll
      for (int lane = 0; lane < kVector; ++lane) sum[lane] += part[lane];
    }
    problem.finish(origin.batch, origin.row + row, origin.column + column, sum);
  }
}

// `Accumulator` holds a thread's sums. It names the layouts `A` and `B` that it reads without bank
// conflicts, multiplies one stage of them, and writes its sums in the ResultLayout.
//
// The block needs the larger of kStages * (A::kBytes + B::kBytes) and kSlices * kRows * kColumns *
// 4 bytes of dynamic shared memory.
template <typename Tile, typename Accumulator, typename Problem>
__device__ inline void pipelined_matmul(const Problem& problem) {
  using Index = typename Problem::Index;
  using A = typename Accumulator::A;
  using B = typename Accumulator::B;
  constexpr unsigned kStageBytes = A::kBytes + B::kBytes;
  constexpr int kLookahead = Tile::kStages - 1;

  const TileOrigin<Index> origin = tile_origin<Tile>(problem);
  StageLoader<Operand<Problem, true>, A, Tile> a({problem, origin.batch}, origin.row);
  StageLoader<Operand<Problem, false>, B, Tile> b({problem, origin.batch}, origin.column);
  Accumulator sums;

  // The first rounds only load and the last only multiply. One loop serves them all, so the
  // operands' addressing is compiled once.
  const Index steps = (problem.depth() + Tile::kDepth - 1) / Tile::kDepth;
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
      a.start(step * Tile::kDepth, filling);
      b.start(step * Tile::kDepth, filling + A::kBytes);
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
  __syncthreads();
  finish_tile<Tile>(problem, origin);
}

}  // namespace graphc
