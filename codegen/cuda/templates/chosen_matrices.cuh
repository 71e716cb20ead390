// Runs a matmul template for rows that each choose their matrix, as the tokens of a mixture of
// experts do. Neighbouring rows that choose alike are a run, and a run is cut into tiles. Any order
// of rows is right; sorted ones make the fewest tiles.
//
// The Problem of matmul_tile.cuh then stands for one tile of rows, and has besides:
//
//   Index all_rows() const;
//   Index matrix_of(Index row) const;
//   Index matrix, first_row, run_rows;  // its `batch`, where its `m` counts from, and rows()
//
// No block knows where a run starts without looking. So the rows go in windows, each with `sharers`
// blocks for each tile of columns, which take turns at the tiles that they find in it.
#pragma once

#include "graphc/overlap.cuh"
#include "graphc/scalar.h"
#include "graphc/split.cuh"

namespace graphc {

// In place of Unsplit.
struct GivenTile : Unsplit {
  unsigned number;

  __device__ unsigned tile() const { return number; }
};

// Its rows count from the start of the window.
struct TileOfRun {
  int first;
  int end;
  int matrix;
  int tiles;  // in the window
};

// Each warp works this out for itself.
template <int TileRows, int Window, typename Problem, typename Index>
__device__ inline TileOfRun find_tile(const Problem& problem, Index window, int wanted) {
  const int rows = op::min<Index>(problem.all_rows() - window, Window);
  const int lane = threadIdx.x % 32;
  const unsigned up_to_lane = ~0u >> (31 - lane);
  int matrices[Window / 32];
#pragma unroll
  for (int i = 0; i < Window / 32; ++i) {
    matrices[i] = 32 * i + lane < rows ? problem.matrix_of(window + 32 * i + lane) : 0;
  }
  TileOfRun own{rows, rows, 0, 0};
  int run_start = 0;  // of the last row so far
#pragma unroll
  for (int i = 0; i < Window / 32; ++i) {
    const int row = 32 * i + lane;
    const int given = lane == 31 && i > 0 ? matrices[i - 1] : matrices[i];
    const unsigned changes = __ballot_sync(~0u, matrices[i] != __shfl_sync(~0u, given, lane + 31));
    if (changes & up_to_lane) run_start = 32 * i + 31 - __clz(changes & up_to_lane);
    const bool starts_tile = row < rows && (row - run_start) % TileRows == 0;
    const unsigned starts = __ballot_sync(~0u, starts_tile);
    const int number = own.tiles + __popc(starts & up_to_lane) - 1;
    if (starts_tile && number == wanted) own.first = row, own.matrix = matrices[i];
    if (starts_tile && number == wanted + 1) own.end = row;
    own.tiles += __popc(starts);
    run_start = __shfl_sync(~0u, run_start, 31);
  }
  return {__reduce_min_sync(~0u, own.first), __reduce_min_sync(~0u, own.end),
          __reduce_max_sync(~0u, own.matrix), own.tiles};
}

template <int TileRows, int TileColumns, int Window, typename Problem, typename Multiply>
__device__ inline void for_each_run(Problem problem, unsigned sharers, Multiply multiply) {
  using Index = typename Problem::Index;
  const unsigned across = (problem.columns() - 1) / TileColumns + 1;
  const Index window = Index(blockIdx.x / across / sharers) * Window;
  await_earlier_kernels();
#pragma unroll 1
  for (int number = blockIdx.x / across % sharers;; number += sharers) {
    const TileOfRun tile = find_tile<TileRows, Window>(problem, window, number);
    if (number >= tile.tiles) return;
    problem.matrix = tile.matrix;
    problem.first_row = window + tile.first;
    problem.run_rows = tile.end - tile.first;
    __builtin_assume(problem.run_rows >= 1 && problem.run_rows <= TileRows);
    multiply(problem, GivenTile{{}, tile.matrix * across + blockIdx.x % across});
    if (number + sharers >= tile.tiles) return;
    __syncthreads();
  }
}

}  // namespace graphc
