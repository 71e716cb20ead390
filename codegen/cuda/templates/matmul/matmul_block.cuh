// What every matmul block does around its products: it finds its tile, reads operands, and in the
// end takes its sums from shared memory to the epilogue, which thus sees whole rows.
#pragma once

#include "graphc/bank.cuh"
#include "graphc/matmul_tile.cuh"
#include "graphc/overlap.cuh"
#include "graphc/split.cuh"

namespace graphc {

// The first test is there for constant extents: whole tiles then check nothing.
template <int TileExtent, typename Index>
__device__ inline bool in_range(Index position, Index extent) {
  return extent % TileExtent == 0 || position < extent;
}

// As `keep ? value : Vector{}`, which would become a branch around the loads behind `value`.
template <typename Vector>
__device__ inline Vector zero_unless(bool keep, Vector value) {
  constexpr int kWords = (sizeof(Vector) + 3) / 4;
  unsigned words[kWords] = {};
  memcpy(words, &value, sizeof(Vector));
#pragma unroll
  for (unsigned& word : words) word = keep ? word : 0;
  memcpy(&value, words, sizeof(Vector));
  return value;
}

template <typename Problem, bool IsA>
struct OperandTraits {
  using Element = typename Problem::Element;
  static constexpr int kVector = Problem::kAVector;
  static constexpr bool kInMemory = Problem::kAInMemory;
};
template <typename Problem>
struct OperandTraits<Problem, false> {
  using B = typename FactorsOf<Problem>::B;
  using Element = Choose<kIsByteFloat<B>, u8, B>;
  static constexpr int kVector = Problem::kBVector;
  static constexpr bool kInMemory = Problem::kBInMemory;
};

// Gives A and B one interface, in which `outer` is m or n.
template <typename Problem, bool IsA>
struct Operand {
  using Traits = OperandTraits<Problem, IsA>;
  using Element = typename Traits::Element;
  using Index = typename Problem::Index;
  static constexpr int kVector = Traits::kVector;
  static constexpr bool kInMemory = Traits::kInMemory;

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

template <typename Index>
struct TileOrigin {
  Index batch;
  Index row;
  Index column;
};

// Tiles go down a band before they go across, so that those which run together share both operands
// in the L2 cache.
template <typename Tile, typename Problem>
__device__ inline auto tile_origin(const Problem& problem, unsigned number) {
  using Index = typename Problem::Index;
  constexpr unsigned kBand = 8;
  const unsigned down = (problem.rows() - 1) / Tile::kRows + 1;
  const unsigned across = (problem.columns() - 1) / Tile::kColumns + 1;
  // A division by a run-time size delays the first load by about a hundred clocks.
  const unsigned batch = number < down * across ? 0 : number / (down * across);
  const unsigned tile = number - batch * down * across;
  if (down == 1) return TileOrigin<Index>{Index(batch), 0, Index(tile) * Tile::kColumns};
  const unsigned band_top = down <= kBand ? 0 : tile / across / kBand * kBand;
  const unsigned height = down % kBand == 0 || down - band_top > kBand ? kBand : down - band_top;
  const unsigned in_band = tile - band_top * across;
  return TileOrigin<Index>{static_cast<Index>(batch),
                           static_cast<Index>(band_top + in_band % height) * Tile::kRows,
                           static_cast<Index>(in_band / height) * Tile::kColumns};
}

// Asks the L2 cache for the columns of B that a tile will read from `first_k` to `end_k`, which are
// as a rule weights that no earlier kernel has touched. `threads` neighbours share the work, and so
// do the tiles that have these columns.
template <typename Tile, typename Problem, typename Index>
__device__ inline void prefetch_columns(const Problem& problem, unsigned tile, Index first_k,
                                        Index end_k, unsigned threads) {
  if constexpr (kStartsEarly) {
    const TileOrigin<Index> origin = tile_origin<Tile>(problem, tile);
    const Index down = (problem.rows() - 1) / Tile::kRows + 1;
    const unsigned first = origin.row / Tile::kRows * threads + threadIdx.x % threads;
    if (end_k > problem.depth()) end_k = problem.depth();
    if constexpr (kHasPanels<Problem>) {
      Problem::Weights::template prefetch_levels<Tile::kColumns>(problem, origin, first_k, end_k,
                                                                 first, down * threads);
    } else if constexpr (Problem::kBInMemory && Problem::kBAlongK) {
      constexpr int kLine = kBankBytes / sizeof(typename Problem::Element);
      const unsigned lines = (end_k - first_k + kLine - 1) / kLine;
#pragma unroll 1
      for (unsigned i = first; i < lines * Tile::kColumns; i += down * threads) {
        const Index n = origin.column + i % Tile::kColumns;
        const auto from = problem.b_source(origin.batch, first_k + i / Tile::kColumns * kLine, n);
        if (in_range<Tile::kColumns>(n, problem.columns()) && from.inside) prefetch(from.address);
      }
    }
  }
}

// Deals a tile's results to the block in vectors, with neighbouring threads on neighbouring
// columns. In each pass a thread has one row.
template <typename Tile, int Width, typename Sum = float>
struct ResultVectors {
  static constexpr int kPerRow = Tile::kColumns / Width;
  static constexpr int kRowsPerPass = Tile::kThreads / kPerRow;
  static_assert(kRowsPerPass >= 1, "the block must cover a row at once");
  static constexpr int kPasses = (Tile::kRows + kRowsPerPass - 1) / kRowsPerPass;

  __device__ static int row(int pass) { return threadIdx.x / kPerRow + pass * kRowsPerPass; }
  __device__ static int column() { return threadIdx.x % kPerRow * Width; }

  // This thread's passes, if `rows` are left from the top of the tile.
  template <typename Index>
  __device__ static int passes(Index rows) {
    if (kRowsPerPass <= Tile::kRows && rows >= Tile::kRows) return kPasses;
    const int own_rows = (rows < Tile::kRows ? int(rows) : Tile::kRows) - row(0);
    return unsigned(own_rows + kRowsPerPass - 1) / kRowsPerPass;
  }

  __device__ static unsigned offset(int pass, int slice = 0) {
    return ResultLayout<Tile>::offset(slice * Tile::kRows + row(pass), column());
  }

  __device__ static Vec<Sum, Width> sum_of_slices(int pass) {
    Vec<Sum, Width> sum = load<Width>(shared_pointer<Sum>(offset(pass)));
#pragma unroll
    for (int slice = 1; slice < Tile::kSlices; ++slice) {
      add_to(sum, load<Width>(shared_pointer<Sum>(offset(pass, slice))));
    }
    return sum;
  }
};

// Adds up the slices of all the tile's blocks. If true, this block's slices now give the whole
// sums.
template <typename Tile, typename Sum, typename Index>
__device__ inline bool gather_parts(const Split& split, Index rows) {
  using Vectors = ResultVectors<Tile, 4, Sum>;
  using Part = Vec<Sum, 4>[Tile::kRows * Tile::kColumns / 4];
  Part* const parts = split.storage<Part>();
  const int passes = Vectors::passes(rows);
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    parts[split.part()][pass * Tile::kThreads + threadIdx.x] = Vectors::sum_of_slices(pass);
  }
  if (!split.arrives_last()) return false;

  // About eight loads are in flight for each thread.
  Vec<Sum, 4> sums[Vectors::kPasses] = {};
#pragma unroll(Vectors::kPasses < 8 ? 8 / Vectors::kPasses : 1)
  for (unsigned part = 0; part < split.parts(); ++part) {
    Vec<Sum, 4> terms[Vectors::kPasses];
#pragma unroll
    for (int pass = 0; pass < Vectors::kPasses; ++pass) {
      terms[pass] =
          pass < passes ? parts[part][pass * Tile::kThreads + threadIdx.x] : Vec<Sum, 4>{};
    }
#pragma unroll
    for (int pass = 0; pass < Vectors::kPasses; ++pass) add_to(sums[pass], terms[pass]);
  }
#pragma unroll
  for (int pass = 0; pass < Vectors::kPasses; ++pass) {
    if (pass >= passes) break;
    store_sums<4>(Vectors::offset(pass), sums[pass].lanes);
#pragma unroll
    for (int slice = 1; slice < Tile::kSlices; ++slice) {
      store_sums<4>(Vectors::offset(pass, slice), Vec<Sum, 4>{}.lanes);
    }
  }
  __syncthreads();
  return true;
}

// Calls `finish` on the sums, which the block has just written in the ResultLayout.
template <typename Tile, typename Problem, typename Sharing>
__device__ inline void finish_tile(const Problem& problem,
                                   const TileOrigin<typename Problem::Index>& origin,
                                   const Sharing& sharing) {
  using Index = typename Problem::Index;
  using Vectors = ResultVectors<Tile, Problem::kOutVector, SumOf<Problem>>;
  const Index rows = problem.rows() % Tile::kRows == 0 ? Tile::kRows : problem.rows() - origin.row;
  __syncthreads();
  if constexpr (Sharing::kMaySplit) {
    if (sharing.parts() > 1 && !gather_parts<Tile, SumOf<Problem>>(sharing, rows)) return;
  }
  const Index column = origin.column + Vectors::column();
  if (!in_range<Tile::kColumns>(column, problem.columns())) return;

  const auto finish = [&](int pass) {
    problem.finish(origin.batch, origin.row + Vectors::row(pass), column,
                   Vectors::sum_of_slices(pass));
  };
  // With no test between the passes of a round, their loads of a residual overlap. Every copy of
  // the epilogue costs compile time.
  constexpr int kRound = Vectors::kPasses < 4 ? Vectors::kPasses : 4;
  const int passes = Vectors::passes(rows);
  int pass = 0;
  if constexpr (kRound > 1) {
#pragma unroll 1
    for (; pass + kRound <= passes; pass += kRound) {
#pragma unroll
      for (int i = 0; i < kRound; ++i) finish(pass + i);
    }
  }
#pragma unroll 1
  for (; pass < passes; ++pass) finish(pass);
}

}  // namespace graphc
