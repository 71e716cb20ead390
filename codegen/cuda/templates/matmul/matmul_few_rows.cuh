// Matmul for a few rows, as in decoding, where only the rate of reading B matters. Both operands
// lie along k, and go from global memory straight to registers: warps take turns along k, so they
// share no element, and meet at no barrier until their sums are added up.
//
// matmul_tile.cuh describes the Problem. Here B's vectors hold 16 bytes or more: a computed one may
// be as wide as what 16 bytes of quantized weights expand to.
#pragma once

#include "graphc/matmul_tensor_core.cuh"

namespace graphc {

// A block computes Rows x Columns results. Each warp starts Loads vectors of every column before it
// multiplies the first. Rows is 8 on tensor cores, and 1, 2 or 4 for float.
template <int Rows, int Columns, int Warps, int Loads>
struct FewRowsTile {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kSlices = Warps;
  static constexpr int kThreads = 32 * Warps;
  static constexpr int kLoads = Loads;
};

// A lane's consecutive elements of a row or a column, 16 bytes to a piece.
template <typename Element, int Length>
struct Run {
  using Piece = Vec<unsigned, 4>;
  static constexpr int kPieceLength = sizeof(Piece) / sizeof(Element);
  static constexpr int kPieces = Length / kPieceLength;
  static_assert(kPieces >= 1, "a lane reads at least 16 bytes of each column");

  // Zeros past the operand's edges. A branch there would keep loads from overlapping.
  template <typename Operand, typename Index>
  __device__ void read(const Operand& operand, Index outer, Index k, bool exists) {
    if constexpr (Operand::kInMemory && Operand::kVector == kPieceLength) {
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const auto from = operand.source(outer, k + piece * kPieceLength);
        pieces[piece] =
            exists & from.inside ? *reinterpret_cast<const Piece*>(from.address) : Piece{};
      }
    } else {
      alignas(16) Vec<typename Operand::Element, Operand::kVector>
          vectors[Length / Operand::kVector];
#pragma unroll
      for (int i = 0; i < Length / Operand::kVector; ++i) {
        vectors[i] = operand.read(exists ? outer : 0, (exists ? k : 0) + i * Operand::kVector);
      }
      memcpy(pieces, vectors, sizeof(pieces));
#pragma unroll
      for (Piece& piece : pieces) piece = zero_unless(exists, piece);
    }
  }

  Piece pieces[kPieces];
};

// In both of these, four neighbouring lanes go along one of eight columns.
//
// mma wants other k in each lane than a run holds. That does not matter, since A and B are permuted
// alike. The lanes that hold column i hold row i too.
template <typename Tile, typename Factors>
struct FewRowsOnTensorCores {
  using A = typename Factors::A;
  using B = typename Factors::B;
  using Sum = typename Factors::Sum;
  static_assert(Tile::kRows == 8, "mma takes 16 rows, of which the lower half stays 0");
  static constexpr int kLaneRows = 1;
  static constexpr int kAdditionsForPiece = 2;
  __device__ static int row(int) { return threadIdx.x % 32 / 4; }

  template <typename Run>
  __device__ void multiply(const Run (&a)[kLaneRows], const Run& b) {
#pragma unroll
    for (int piece = 0; piece < Run::kPieces; ++piece) {
      const auto& left = a[0].pieces[piece];
      const auto& right = b.pieces[piece];
      const Factor<B> column(Fragment{{right[0], right[1], right[2], right[3]}});
      mma(sums, Factor<A>(Fragment{{left[0], 0, left[1], 0}}), column, 0);
      mma(sums, Factor<A>(Fragment{{left[2], 0, left[3], 0}}), column, 1);
    }
  }

  __device__ void write_results(unsigned first_line, unsigned first_column) const {
    const unsigned offset =
        ResultLayout<Tile>::offset(first_line + row(0), first_column + threadIdx.x % 4 * 2);
    store(shared_pointer<Sum>(offset), Vec<Sum, 2>{{sums[0], sums[1]}});
  }

  Sum sums[4] = {};
};

template <typename Tile>
struct FewRowsInFloat {
  static_assert(Tile::kRows <= 4, "each of a column's lanes writes one row");
  static constexpr int kLaneRows = Tile::kRows;
  static constexpr int kAdditionsForPiece = 4;
  __device__ static int row(int i) { return i; }

  template <typename Run>
  __device__ void multiply(const Run (&a)[kLaneRows], const Run& b) {
#pragma unroll
    for (int k = 0; k < 4 * Run::kPieces; ++k) {
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        sums[i] = fmaf(__uint_as_float(a[i].pieces[k / 4][k % 4]),
                       __uint_as_float(b.pieces[k / 4][k % 4]), sums[i]);
      }
    }
  }

  __device__ void write_results(unsigned first_line, unsigned first_column) const {
    const unsigned own_row = threadIdx.x % 4;
    float own = 0;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      float sum = sums[i] + __shfl_xor_sync(~0u, sums[i], 1);
      sum += __shfl_xor_sync(~0u, sum, 2);
      if (i == own_row) own = sum;
    }
    if (own_row >= kLaneRows) return;
    *shared_pointer<float>(ResultLayout<Tile>::offset(first_line + own_row,
                                                      first_column + threadIdx.x % 32 / 4)) = own;
  }

  float sums[kLaneRows] = {};
};

// `Sums` holds eight columns. The block needs Warps * Rows * Columns * 4 bytes of dynamic shared
// memory.
template <typename Tile, typename Sums, typename Problem, typename Sharing>
__device__ inline void stream_columns(const Problem& problem, const Sharing& sharing) {
  static_assert(Problem::kAAlongK && Problem::kBAlongK, "both operands must lie along k");
  using Index = typename Problem::Index;
  using LaneRun = Run<typename Problem::Element, Problem::kBVector>;
  constexpr int kGroups = Tile::kColumns / 8;
  constexpr int kLoadDepth = Tile::kSlices * 4 * Problem::kBVector;
  constexpr int kStepDepth = Tile::kLoads * kLoadDepth;

  const TileOrigin<Index> origin = tile_origin<Tile>(problem, sharing.tile());
  const Operand<Problem, true> a{problem, origin.batch};
  const Operand<Problem, false> b{problem, origin.batch};
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const StepRange<Index> steps = sharing.share_of((problem.depth() + kStepDepth - 1) / kStepDepth);
  Sums sums[kGroups];
  using Long = Stretches<Tile::kLoads * LaneRun::kPieces * Sums::kAdditionsForPiece,
                         kMostRoundedSteps<Problem, kStepDepth>>;
  Bank<Sums[kGroups], Long> bank;
  prefetch_columns<Tile>(problem, sharing.tile(), steps.first * kStepDepth,
                         (steps.first + steps.count) * kStepDepth, Tile::kThreads);
  await_earlier_kernels();

#pragma unroll 1
  for (Index step = steps.first; step < steps.first + steps.count; ++step) {
    LaneRun rows[Tile::kLoads][Sums::kLaneRows];
    LaneRun columns[Tile::kLoads][kGroups];
#pragma unroll
    for (int i = 0; i < Tile::kLoads; ++i) {
      const Index k =
          step * kStepDepth + i * kLoadDepth + (warp * 4 + lane % 4) * Problem::kBVector;
      const bool has_k = in_range<kStepDepth>(k, problem.depth());
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const Index n = origin.column + 8 * group + lane / 4;
        columns[i][group].read(b, n, k, has_k & in_range<Tile::kColumns>(n, problem.columns()));
      }
#pragma unroll
      for (int j = 0; j < Sums::kLaneRows; ++j) {
        const Index m = origin.row + Sums::row(j);
        rows[i][j].read(a, m, k, has_k & in_range<Tile::kRows>(m, problem.rows()));
      }
    }
#pragma unroll
    for (int i = 0; i < Tile::kLoads; ++i) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        sums[group].multiply(rows[i], columns[i][group]);
    }
    const Index done = step + 1 - steps.first;
    if (Long::one_ends(done, steps.count)) bank.deposit(sums, done, steps.count);
  }

#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    sums[group].write_results(warp * Tile::kRows, 8 * group);
  }
  finish_tile<Tile>(problem, origin, sharing);
}

template <typename Tile, typename Problem, typename Sharing = Unsplit>
__device__ inline void matmul_few_rows(const Problem& problem, const Sharing& sharing = {}) {
  if constexpr (sizeof(typename Problem::Element) < 4) {
    stream_columns<Tile, FewRowsOnTensorCores<Tile, FactorsOf<Problem>>>(problem, sharing);
  } else {
    stream_columns<Tile, FewRowsInFloat<Tile>>(problem, sharing);
  }
}

}  // namespace graphc
