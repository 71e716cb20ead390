// Matmul and convolution on the host, for the Problem of the CUDA templates (matmul_tile.cuh)
// without `__device__`. Here every function of the Problem is called only in range.
//
// A thread takes a block of results, packs the operands' blocks as floats, and runs a register
// tile over them. Each sum is taken in order of k, so the thread count does not change a result.
#pragma once

#include <cstdint>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "graphc/vector.h"

namespace graphc {
namespace host_matmul {

// The register tile is kTileRows by kTileVectors, which leaves room for one step's operands.
#if defined(__AVX512F__)
inline constexpr int kLanes = 16, kTileVectors = 4;
#elif defined(__AVX__)
inline constexpr int kLanes = 8, kTileVectors = 2;
#elif defined(__aarch64__)
inline constexpr int kLanes = 4, kTileVectors = 4;
#else
inline constexpr int kLanes = 4, kTileVectors = 2;
#endif
inline constexpr int kTileRows = 6;
inline constexpr int kTileColumns = kLanes * kTileVectors;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float)), may_alias));

// A panel of B stays in the L1 cache while the block of A streams from L2.
inline constexpr int kBlockRows = 192;
inline constexpr int kBlockColumns = 256;
inline constexpr int kBlockDepth = 256;
// Blocks start at multiples of these, so that they cut neither a tile nor an operand's vector.
inline constexpr int kRowGranule = 24;
inline constexpr int kColumnGranule = kTileColumns;
// Strides of a power of two would put a column of the array in one set of the cache.
inline constexpr int kPadding = 16;

using RowOfA = float[kBlockDepth + kPadding];
using PanelOfB = float[kBlockDepth + 1][kTileColumns];
using RowOfSums = float[kBlockColumns + kPadding];

struct alignas(64) Workspace {
  RowOfA a[kBlockRows];
  RowOfSums sums[kBlockRows];
  PanelOfB b[kBlockColumns / kTileColumns];
};

// Positions [first, first + count) of an axis.
struct Span {
  int64_t first;
  int count;
};

constexpr int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

constexpr Span span_at(int64_t first, int64_t length, int64_t extent) {
  return {first, static_cast<int>(extent - first < length ? extent - first : length)};
}

template <int Rows>
static inline void multiply_tile(const RowOfA* a, const PanelOfB& b, int depth, bool resume,
                                 RowOfSums* sums, int column) {
  Floats tile[Rows][kTileVectors];
#pragma GCC unroll 32
  for (int at = 0; at < Rows * kTileVectors; ++at) {
    const int i = at / kTileVectors, j = at % kTileVectors;
    tile[i][j] = resume ? reinterpret_cast<const Floats*>(sums[i] + column)[j] : Floats{};
  }
#pragma GCC unroll 2
  for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 32
    for (int at = 0; at < Rows * kTileVectors; ++at) {
      const int i = at / kTileVectors, j = at % kTileVectors;
      tile[i][j] += a[i][k] * reinterpret_cast<const Floats*>(b[k])[j];
    }
  }
#pragma GCC unroll 32
  for (int at = 0; at < Rows * kTileVectors; ++at) {
    const int i = at / kTileVectors, j = at % kTileVectors;
    reinterpret_cast<Floats*>(sums[i] + column)[j] = tile[i][j];
  }
}

// Independent of the Problem, so a source file compiles it once.
[[gnu::noinline]] static inline void multiply_block(Workspace& space, int rows, int columns,
                                                    int depth, bool resume) {
  for (int column = 0; column < columns; column += kTileColumns) {
    PanelOfB& b = space.b[column / kTileColumns];
    // Stale values in a ragged panel could be subnormal, which is slow. Whole rows are rewritten
    // because GCC 12 clears a row's unaligned tail with aligned stores, which fault.
    const int filled = columns - column;
    for (int k = 0; k < depth && filled < kTileColumns; ++k) {
      for (int j = 0; j < kTileColumns; ++j) b[k][j] = j < filled ? b[k][j] : 0;
    }
    int row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) {
      multiply_tile<kTileRows>(space.a + row, b, depth, resume, space.sums + row, column);
    }
    for (; row + 2 <= rows; row += 2) {
      multiply_tile<2>(space.a + row, b, depth, resume, space.sums + row, column);
    }
    if (row < rows) multiply_tile<1>(space.a + row, b, depth, resume, space.sums + row, column);
  }
}

template <int N, typename Element>
inline Vec<Element, N> read(Source<Element> source) {
  return source.inside ? load<N>(source.address) : Vec<Element, N>{};
}

// Reads a block of an operand in its own order. `outer` is m for A and n for B.
template <bool AlongK, int Width, typename Read, typename Place>
inline void pack(Span outer, Span depth, const Read& read_vector, const Place& place) {
  const Span lines = AlongK ? outer : depth;
  const Span positions = AlongK ? depth : outer;
  for (int line = 0; line < lines.count; ++line) {
    for (int position = 0; position < positions.count; position += Width) {
      const int i = AlongK ? line : position;
      const int k = AlongK ? position : line;
      place(i, k, read_vector(outer.first + i, depth.first + k));
    }
  }
}

template <int Stride, typename Element, int N>
inline void scatter(float* to, const Vec<Element, N>& vector) {
#pragma GCC unroll 8
  for (int lane = 0; lane < N; ++lane) to[lane * Stride] = vector[lane];
}

template <typename Problem>
inline void pack_a(const Problem& problem, int64_t batch, Span rows, Span depth, Workspace& space) {
  constexpr int kStride = Problem::kAAlongK ? 1 : sizeof(RowOfA) / sizeof(float);
  pack<Problem::kAAlongK, Problem::kAVector>(
      rows, depth,
      [&](int64_t m, int64_t k) {
        if constexpr (Problem::kAInMemory) {
          return read<Problem::kAVector>(problem.a_source(batch, m, k));
        } else {
          return problem.load_a(batch, m, k);
        }
      },
      [&](int i, int k, const auto& vector) { scatter<kStride>(&space.a[i][k], vector); });
}

template <typename Problem>
inline void pack_b(const Problem& problem, int64_t batch, Span columns, Span depth,
                   Workspace& space) {
  constexpr int kStride = Problem::kBAlongK ? kTileColumns : 1;
  pack<Problem::kBAlongK, Problem::kBVector>(
      columns, depth,
      [&](int64_t n, int64_t k) {
        if constexpr (Problem::kBInMemory) {
          return read<Problem::kBVector>(problem.b_source(batch, k, n));
        } else {
          return problem.load_b(batch, k, n);
        }
      },
      [&](unsigned j, int k, const auto& vector) {
        scatter<kStride>(&space.b[j / kTileColumns][k][j % kTileColumns], vector);
      });
}

// The Problem is copied, so that no store can seem to change its pointers and sizes.
template <typename Problem>
void solve_block(const void* erased_problem, int64_t batch, Span rows, Span columns,
                 Workspace& space) {
  const Problem problem = *static_cast<const Problem*>(erased_problem);
  int64_t k = 0;
  do {  // once even with no depth, which clears the sums
    const Span depth = span_at(k, kBlockDepth, problem.depth());
    pack_a(problem, batch, rows, depth, space);
    pack_b(problem, batch, columns, depth, space);
    multiply_block(space, rows.count, columns.count, depth.count, k != 0);
    k += kBlockDepth;
  } while (k < problem.depth());

  for (int i = 0; i < rows.count; ++i) {
    for (int j = 0; j < columns.count; j += Problem::kOutVector) {
      problem.finish(batch, rows.first + i, columns.first + j,
                     load<Problem::kOutVector>(&space.sums[i][j]));
    }
  }
}

using BlockSolver = void (*)(const void* problem, int64_t batch, Span rows, Span columns,
                             Workspace& space);

// Cuts the results into equal blocks and shares them among the threads.
[[gnu::noinline]] static inline void solve_blocks(BlockSolver solve, const void* problem,
                                                  int64_t batches, int64_t rows, int64_t columns,
                                                  int64_t depth) {
  if (batches == 0 || rows == 0 || columns == 0) return;
  int threads = 1;
#ifdef _OPENMP
  constexpr double kProductsWorthThreads = 1 << 17;
  if (static_cast<double>(batches) * rows * columns * depth >= kProductsWorthThreads) {
    threads = omp_get_max_threads();
  }
#endif
  int64_t down = divide_up(rows, kBlockRows);
  int64_t across = divide_up(columns, kBlockColumns);
  // Cut further, along the longer side, until no thread is left waiting for long.
  while (batches * down * across % threads != 0 && batches * down * across < 8 * threads) {
    ++(rows / down > columns / across ? down : across);
  }
  const int64_t height = divide_up(divide_up(rows, down), kRowGranule) * kRowGranule;
  const int64_t width = divide_up(divide_up(columns, across), kColumnGranule) * kColumnGranule;
  down = divide_up(rows, height);
  across = divide_up(columns, width);

  const int64_t blocks = batches * down * across;
#pragma omp parallel for schedule(dynamic) if (threads > 1 && blocks > 1)
  for (int64_t block = 0; block < blocks; ++block) {
    static thread_local Workspace space;
    solve(problem, block / down / across, span_at(block % down * height, height, rows),
          span_at(block / down % across * width, width, columns), space);
  }
}

}  // namespace host_matmul

template <typename Problem>
void matmul(const Problem& problem, int64_t batches) {
  host_matmul::solve_blocks(host_matmul::solve_block<Problem>, &problem, batches, problem.rows(),
                            problem.columns(), problem.depth());
}

}  // namespace graphc
