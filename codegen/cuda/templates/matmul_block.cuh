// What every matmul block does around its products: it finds its tile, reads operands, and in the
// end takes its sums from shared memory to the epilogue, which thus sees whole rows.
#pragma once

#include "graphc/matmul_tile.cuh"
#include "graphc/split.cuh"

namespace graphc {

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
  const unsigned tile = number % (down * across);
  const unsigned band_top = down <= kBand ? 0 : tile / across / kBand * kBand;
  const unsigned height = down % kBand == 0 || down - band_top > kBand ? kBand : down - band_top;
  const unsigned in_band = tile - band_top * across;
  return TileOrigin<Index>{static_cast<Index>(number / (down * across)),
                           static_cast<Index>(band_top + in_band % height) * Tile::kRows,
                           static_cast<Index>(in_band / height) * Tile::kColumns};
}

// Deals a tile's results to the block in vectors, with neighbouring threads on neighbouring
// columns. In each pass a thread has one row.
template <typename Tile, int Width>
struct ResultVectors {
  static constexpr int kPerRow = Tile::kColumns / Width;
  static constexpr int kRowsPerPass = Tile::kThreads / kPerRow;
  static_assert(kRowsPerPass >= 1, "the block must cover a row at once");
  static constexpr int kPasses = (Tile::kRows + kRowsPerPass - 1) / kRowsPerPass;

  __device__ static int row(int pass) { return threadIdx.x / kPerRow + pass * kRowsPerPass; }
  __device__ static int column() { return threadIdx.x % kPerRow * Width; }

  // `rows` are left from the top of the tile.
  template <typename Index>
  __device__ static bool exists(int pass, Index rows) {
    return (kRowsPerPass <= Tile::kRows || row(0) < Tile::kRows) && row(pass) < rows;
  }

  __device__ static float* address(int pass, int slice = 0) {
    return shared_pointer<float>(
        ResultLayout<Tile>::offset(slice * Tile::kRows + row(pass), column()));
  }

  template <int Slices>
  __device__ static Vec<float, Width> sum_of_slices(int pass) {
    Vec<float, Width> sum = load<Width>(address(pass));
#pragma unroll
    for (int slice = 1; slice < Slices; ++slice) add_to(sum, load<Width>(address(pass, slice)));
    return sum;
  }
};

// Adds up the slices of all the tile's blocks. If true, this block has the sums as its first slice.
template <typename Tile, typename Index>
__device__ inline bool gather_parts(const Split& split, Index rows) {
  using Vectors = ResultVectors<Tile, 4>;
  using Part = Vec<float, 4>[Tile::kRows * Tile::kColumns / 4];
  Part* const parts = split.storage<Part>();
#pragma unroll 2
  for (int pass = 0; pass < Vectors::kPasses && Vectors::exists(pass, rows); ++pass) {
    parts[split.part()][pass * Tile::kThreads + threadIdx.x] =
        Vectors::template sum_of_slices<Tile::kSlices>(pass);
  }
  if (!split.arrives_last()) return false;

  // About eight loads are in flight for each thread.
  Vec<float, 4> sums[Vectors::kPasses] = {};
#pragma unroll(Vectors::kPasses < 8 ? 8 / Vectors::kPasses : 1)
  for (unsigned part = 0; part < split.parts(); ++part) {
    Vec<float, 4> terms[Vectors::kPasses];
#pragma unroll
    for (int pass = 0; pass < Vectors::kPasses; ++pass) {
      terms[pass] = Vectors::exists(pass, rows) ? parts[part][pass * Tile::kThreads + threadIdx.x]
                                                : Vec<float, 4>{};
    }
#pragma unroll
    for (int pass = 0; pass < Vectors::kPasses; ++pass) add_to(sums[pass], terms[pass]);
  }
#pragma unroll
  for (int pass = 0; pass < Vectors::kPasses; ++pass) {
    if (Vectors::exists(pass, rows)) store(Vectors::address(pass), sums[pass]);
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
  using Vectors = ResultVectors<Tile, Problem::kOutVector>;
  const Index rows = problem.rows() % Tile::kRows == 0 ? Tile::kRows : problem.rows() - origin.row;
  __syncthreads();
  bool gathered = false;
  if constexpr (Sharing::kMaySplit) {
    gathered = sharing.parts() > 1;
    if (gathered && !gather_parts<Tile>(sharing, rows)) return;
  }
  const Index column = origin.column + Vectors::column();
  if (!in_range<Tile::kColumns>(column, problem.columns())) return;

    // Unrolling overlaps the epilogue's loads, but every copy of it costs compile time.
#pragma unroll(Vectors::kPasses >= 16 ? 4 : Vectors::kPasses >= 4 ? 2 : 1)
  for (int pass = 0; pass < Vectors::kPasses; ++pass) {
    if (!Vectors::exists(pass, rows)) break;
    problem.finish(origin.batch, origin.row + Vectors::row(pass), column,
                   gathered ? Vectors::template sum_of_slices<1>(pass)
                            : Vectors::template sum_of_slices<Tile::kSlices>(pass));
  }
}

}  // namespace graphc
