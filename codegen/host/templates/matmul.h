// Matmul, and convolution as one, on the host.
#pragma once

#include "graphc/streams.h"

namespace graphc {
namespace host {

// Up to this many rows, the weights go from memory straight to the registers.
inline constexpr int kFewRows = 4;

// How to read weights that were packed at compile time. The functions are null for plain floats.
struct Unpacking {
  i64 panel_bytes;
  int row_bytes;
  int step;
  void (*widen)(const Weights& weights, i64 depth, i64 panel, Span rows, float* to) = nullptr;
  StreamKernel kernels[kFewRows] = {};  // each is null too if the rows are never that many
  bool (*split_row)(const float* row, i64 depth, RoundedBlock* digits) = nullptr;
  StreamKernel stream_digits = nullptr;
};

template <typename Problem, int Rows>
constexpr StreamKernel stream_kernel() {
  if constexpr (Problem::kLeastRows <= kFewRows && Rows <= Problem::kMostRows) {
    return stream_floats<typename Problem::Encoding, Rows>;
  } else {
    return nullptr;
  }
}

template <typename Problem>
Unpacking unpacking(i64 depth) {
  using Encoding = typename Problem::Encoding;
  Unpacking way = {Encoding::panel_bytes(depth), Encoding::kRowBytes, Encoding::kStep};
  if constexpr (!Encoding::kIsPlain) {
    way.widen = Encoding::widen;
    way.kernels[0] = stream_kernel<Problem, 1>();
    way.kernels[1] = stream_kernel<Problem, 2>();
    way.kernels[2] = stream_kernel<Problem, 3>();
    way.kernels[3] = stream_kernel<Problem, 4>();
    if constexpr (kSplitsRow<Encoding> && Problem::kLeastRows <= 1) {
      way.split_row = split_row<Encoding>;
      way.stream_digits = stream_digits<Encoding>;
    }
  }
  return way;
}

template <typename Problem>
GRAPHC_INLINE void prefetch(const void* erased, i64 batch, Span rows, Span columns) {
  if constexpr (requires { &Problem::prefetch; }) {
    for (i64 m = rows.first; m < rows.end(); ++m) {
      for (i64 n = columns.first; n < columns.end(); n += kPanel) {
        static_cast<const Problem*>(erased)->prefetch(batch, m, n);
      }
    }
  }
}

// Beside a deeper product, the way through memory costs less than compiling a tile of its own.
template <typename Problem>
inline constexpr bool kFusesTiles = Problem::kDepth <= 192 && Problem::kMostRows >= 48 &&
                                    Problem::kColumns >= kGroup&& Problem::kOutVector == kLanes;

template <typename Problem>
[[gnu::noinline]] void fuse_tiles_of(const Problem problem, const Product& product,
                                     const Destination& to, Span rows, Lookahead ahead) {
  constexpr int kRows = tile_rows(kTileVectors);
  const i64 batch = to.batch, column = to.column / kGroup * kGroup;
  for (i64 row = rows.first, m = to.row + row; row < rows.end(); row += kRows, m += kRows) {
    prefetch<Problem>(&problem, batch, {m, kRows}, {column, kGroup});
    Floats tile[kRows][kTileVectors] = {};
    add_products(product, product.a + row, ahead, tile);
#pragma GCC unroll 32
    for (int at = 0; at < kRows * kTileVectors; ++at) {
      problem.finish(batch, m + at / kTileVectors, column + at % kTileVectors * kLanes,
                     {tile[at / kTileVectors][at % kTileVectors]});
    }
  }
}

template <typename Problem>
void fuse_tiles(const Product& product, const Destination& to, Span rows, Lookahead ahead) {
  fuse_tiles_of(*static_cast<const Problem*>(to.problem), product, to, rows, ahead);
}

struct Matmul : MatmulOf<float, float> {
  decltype(Destination::prefetch) prefetch;
  decltype(Destination::fuse_tiles) fuse_tiles = nullptr;
  FindWeights weights = nullptr;  // if B was packed at compile time
  Unpacking unpacking = {};
  Operand b = {};
  bool b_along_depth = false;
};

void solve(const Matmul& matmul, Band band);

}  // namespace host

template <typename Problem>
void matmul(const Problem& problem, i64 batches, Band band = {}) {
  host::Matmul job = {{problem, batches}, host::prefetch<Problem>};
  if constexpr (requires { typename Problem::Encoding; }) {
    job.weights = host::find_weights<Problem>;
    job.unpacking = host::unpacking<Problem>(job.depth);
    if constexpr (host::kFusesTiles<Problem>) job.fuse_tiles = host::fuse_tiles<Problem>;
  } else {
    job.b = host::operand<host::ReadB, Problem>();
    job.b_along_depth = Problem::kBAlongK;
    // The depth is cut where both operands allow, which long runs of odd length would make rare.
    constexpr int kGranule = host::operand<host::ReadA, Problem, true>().granule;
    constexpr int kOther = host::operand<host::ReadB, Problem>().granule;
    if constexpr (Problem::kBAlongK && kGranule % kOther != 0) {
      job.a = host::operand<host::ReadA, Problem>();
    }
  }
  host::solve(job, band);
}

}  // namespace graphc
