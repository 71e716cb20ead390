// Matmul in full float precision, with a tile of sums in each thread's registers.
// matmul_tile.cuh describes the Problem.
#pragma once

#include "graphc/matmul_pipeline.cuh"

namespace graphc {

// One thread's rows of A or columns of B. Lanes of a warp take turns along that axis, a run each,
// so that they read 16 bytes at a time without bank conflicts whichever way the operand lies.
template <int Outer, int Depth, bool AlongK, int WarpOuter, int Lanes>
class StripReader {
 public:
  static constexpr int kCount = WarpOuter / Lanes;
  static_assert(kCount >= 1, "every lane needs work");
  static constexpr int kRun = AlongK ? 1 : kCount < 4 ? kCount : 4;
  using Layout = OperandLayout<float, Outer, Depth, AlongK, AlongK ? 16 : kBankBytes>;

  __device__ StripReader(unsigned warp_outer, unsigned lane, unsigned k)
      : first_(warp_outer + lane * kRun), offset_(Layout::offset(first_, k)) {}

  // The thread's row or column `i` is first() + distance(i).
  __device__ unsigned first() const { return first_; }
  __device__ static constexpr unsigned distance(int i) {
    return i / kRun * kRun * Lanes + i % kRun;
  }

  // Reads four steps of k.
  __device__ void read(unsigned stage, unsigned k, float (&values)[4][kCount]) const {
    constexpr int kWidth = AlongK ? 4 : kRun;
    const unsigned start = offset_ ^ Layout::offset(0, k);
#pragma unroll
    for (int step = 0; step < (AlongK ? 1 : 4); ++step) {
#pragma unroll
      for (int i = 0; i < kCount; i += kRun) {
        const unsigned offset = advance(start, Layout::offset(distance(i), step));
        const Vec<float, kWidth> vector = load<kWidth>(shared_pointer<float>(stage + offset));
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
          values[AlongK ? lane : step][AlongK ? i : i + lane] = vector[lane];
        }
      }
    }
  }

 private:
  unsigned first_;
  unsigned offset_;
};

// A warp's lanes form a grid of 4 down by 8 across.
template <typename Tile, typename Problem>
class FmaAccumulator {
  static_assert(sizeof(typename Problem::Element) == 4, "16-bit floats go to the tensor cores");
  static_assert(Tile::kWarpDepth >= 4, "operands are read four steps at a time");
  using Rows = StripReader<Tile::kRows, Tile::kDepth, Problem::kAAlongK, Tile::kWarpRows, 4>;
  using Columns =
      StripReader<Tile::kColumns, Tile::kDepth, Problem::kBAlongK, Tile::kWarpColumns, 8>;

 public:
  using A = typename Rows::Layout;
  using B = typename Columns::Layout;
  static constexpr bool kLeavesIssueSlots = false;
  static constexpr int kAdditions = Tile::kWarpDepth;
  using Sums = float[Rows::kCount][Columns::kCount];

  __device__ Sums& sums() { return sums_; }

  __device__ void multiply(unsigned a_stage, unsigned b_stage) {
    // About 256 multiply-adds a round hide the loop; more would only slow the compiler.
    constexpr int kUnroll = 64 / (Rows::kCount * Columns::kCount);
#pragma unroll(kUnroll > 1 ? kUnroll : 1)
    for (int k = 0; k < Tile::kWarpDepth; k += 4) {
      float a[4][Rows::kCount];
      float b[4][Columns::kCount];
      rows_.read(a_stage, k, a);
      columns_.read(b_stage, k, b);
#pragma unroll
      for (int step = 0; step < 4; ++step) {
#pragma unroll
        for (int i = 0; i < Rows::kCount; ++i) {
#pragma unroll
          for (int j = 0; j < Columns::kCount; ++j) {
            sums_[i][j] = fmaf(a[step][i], b[step][j], sums_[i][j]);
          }
        }
      }
    }
  }

  __device__ void write_results() const {
    using Results = ResultLayout<Tile>;
    const unsigned corner =
        Results::offset(Tile::slice() * Tile::kRows + rows_.first(), columns_.first());
#pragma unroll
    for (int i = 0; i < Rows::kCount; ++i) {
#pragma unroll
      for (int j = 0; j < Columns::kCount; j += Columns::kRun) {
        const unsigned step = Results::offset(Rows::distance(i), Columns::distance(j));
        store_sums<Columns::kRun>(advance(corner, step), &sums_[i][j]);
      }
    }
  }

 private:
  Rows rows_{Tile::warp_row(), threadIdx.x % 32 / 8, Tile::slice() * Tile::kWarpDepth};
  Columns columns_{Tile::warp_column(), threadIdx.x % 8, Tile::slice() * Tile::kWarpDepth};
  Sums sums_ = {};
};

template <typename Tile, typename Problem, typename Sharing = Unsplit>
__device__ inline void matmul_fma(const Problem& problem, const Sharing& sharing = {}) {
  pipelined_matmul<Tile, FmaAccumulator<Tile, Problem>>(problem, sharing);
}

}  // namespace graphc
