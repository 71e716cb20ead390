// Floats times quantized weights (panels.cuh) with mma: in tiles, and for a few rows.
//
// Float rows use the tensor cores too, and lose nothing. A float is the sum of three bfloat16
// Pieces, every level is a bfloat16, and so each product is exact. Two pieces are finer than tf32.
#pragma once

#include "graphc/matmul_few_rows.cuh"
#include "graphc/panels.cuh"

namespace graphc {

// Rows of A in shared memory, as 16-bit floats: one whole layout for each piece.
template <typename Element>
using PieceOf = Choose<sizeof(Element) == 2, Element, bfloat16>;

template <typename Element, int Pieces, int Rows, int Depth, bool AlongK>
struct PieceLayout : OperandLayout<PieceOf<Element>, Rows, Depth, AlongK, 16> {
  static constexpr bool kHoldsCopies = sizeof(Element) == 2;
  static constexpr unsigned kPieceBytes = Rows * Depth * 2;
  static constexpr unsigned kBytes = Pieces * kPieceBytes;
  static_assert(kHoldsCopies == (Pieces == 1), "only floats are cut into pieces");

  template <int Width>
  __device__ static void put(unsigned offset, Vec<Element, Width> rest) {
    if constexpr (kHoldsCopies) {
      store(shared_pointer<Element>(offset), rest);
    } else {
#pragma unroll
      for (int piece = 0; piece < Pieces; ++piece) {
        Vec<u16, Width> upper;
#pragma unroll
        for (int i = 0; i < Width; ++i) {
          upper[i] = __float_as_uint(rest[i]) >> 16;
          const float taken = __uint_as_float(__float_as_uint(rest[i]) & 0xffff0000);
          // An infinity leaves nothing.
          rest[i] = piece == 0 && rest[i] == taken ? 0 : rest[i] - taken;
        }
        store(shared_pointer<u16>(offset + piece * kPieceBytes), upper);
      }
    }
  }
};

// A warp's sums for Count panels and Rows rows, which it takes RowsAtOnce: 8 or 16.
template <typename Problem, int Pieces, int Count, int Rows, int RowsAtOnce>
struct PanelSums {
  using Weights = typename Problem::Weights;
  using Half = PieceOf<typename Problem::Element>;
  // With few rows, scaling each granule's sums is cheaper than scaling its weights. Floats need
  // that anyway, and tensor cores round a long sum less well than it does.
  static constexpr bool kByGranule = Pieces > 1 || (Weights::kScaled && RowsAtOnce == 8);
  static constexpr int kChunks = Weights::kGranuleDepth / 16;
  static constexpr int kAdditions = kByGranule ? Weights::kGranules : 4;  // for each unit
  static constexpr int kEights = RowsAtOnce / 8;

  // `read_rows(piece, row, k)` gives a Fragment of A, as a right operand. Only the first `rows` are
  // wanted.
  template <typename ReadRows>
  __device__ void multiply(const Unit<Weights> (&units)[Count], int rows, ReadRows read_rows) {
#pragma unroll
    for (int granule = 0; granule < Weights::kGranules; ++granule) {
      Fragment weights[Count][kChunks];
      float scales[Count][2];
#pragma unroll
      for (int panel = 0; panel < Count; ++panel) {
        units[panel].template widen_granule<Half, Weights::kScaled && !kByGranule>(granule,
                                                                                   weights[panel]);
#pragma unroll
        for (int i = 0; i < 2 * kByGranule; ++i) {
          scales[panel][i] = Weights::kScaled ? float(units[panel].scales[granule][i]) : 1;
        }
      }
#pragma unroll
      for (int row = 0; row < Rows; row += RowsAtOnce) {
        if (row > 0 && row >= rows) break;
        add(weights, scales, row / 8, [&](int piece, int chunk) {
          return read_rows(piece, row, 16 * (granule * kChunks + chunk));
        });
      }
    }
  }

  // One granule of one fragment's rows. The smallest pieces come first.
  template <typename Read>
  __device__ void add(const Fragment (&weights)[Count][kChunks], const float (&scales)[Count][2],
                      int first_eight, Read read) {
    float terms[Count * kEights][4];
#pragma unroll
    for (int i = 0; i < Pieces * kChunks; ++i) {
      const Fragment rows = read(Pieces - 1 - i / kChunks, i % kChunks);
#pragma unroll
      for (int j = 0; j < Count * kEights; ++j) {
        const Fragment& left = weights[j / kEights][i % kChunks];
        const unsigned* const right = rows.quadrants + j % kEights * 2;
        if (kByGranule && i == 0) {
          Mma<Half, Half>::set(terms[j], left, right[0], right[1]);
        } else {
          Mma<Half, Half>::add(kByGranule ? terms[j] : sums[j / kEights][first_eight + j % kEights],
                               left, right[0], right[1]);
        }
      }
    }
#pragma unroll
    for (int j = 0; j < kByGranule * Count * kEights; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float& sum = sums[j / kEights][first_eight + j % kEights][i];
        sum = fmaf(terms[j][i], scales[j / kEights][i / 2], sum);
      }
    }
  }

  template <typename Tile>
  __device__ void write_results(unsigned first_line, unsigned first_column, int rows) const {
    using Results = ResultLayout<Tile>;
    const unsigned corner =
        Results::offset(first_line + sum_row(), first_column + Unit<Weights>::first_column());
#pragma unroll
    for (int i = 0; i < Rows / 4; ++i) {
      const int row = i / 2 * 8 + i % 2;
      if (int(sum_row()) + row >= rows) return;
#pragma unroll
      for (int panel = 0; panel < Count; ++panel) {
        store_panel_sums(advance(corner, Results::offset(row, kPanelColumns * panel)),
                         sums[panel][i / 2], i % 2);
      }
    }
  }

  float sums[Count][Rows / 8][4] = {};
};

template <typename Problem, typename Weights, int Columns, typename Tile>
class StageLoader<Problem, PanelStage<Weights, Columns>, Tile> {
  using Index = typename Problem::Index;
  using Stage = PanelStage<Weights, Columns>;

 public:
  struct Batch {
    const Problem& problem;
    Index batch;
  };

  __device__ StageLoader(Batch b, Index first_column) : finder_(b.problem, b.batch, first_column) {}

  __device__ void fetch(Index, unsigned, bool) {}
  __device__ void copy(Index first_k, unsigned stage, bool wanted) const {
    Stage::template fill<Tile::kThreads>(finder_, first_k / kUnitDepth, stage, wanted);
  }
  __device__ void complete(unsigned) const {}

 private:
  typename Weights::template Finder<Columns, Problem> finder_;
};

// Each warp down a tile widens the same weights again, so tall warps do best.
template <typename Tile, typename Problem, int Pieces>
class PanelAccumulator {
  using Weights = typename Problem::Weights;
  static constexpr int kPanels = Tile::kWarpColumns / kPanelColumns;
  static_assert(Tile::kDepth == kUnitDepth && Tile::kSlices == 1, "a step is one unit");

 public:
  using A =
      PieceLayout<typename Problem::Element, Pieces, Tile::kRows, kUnitDepth, Problem::kAAlongK>;
  using B = PanelStage<Weights, Tile::kColumns>;
  using Sums = PanelSums<Problem, Pieces, kPanels, Tile::kWarpRows, 16>;
  static constexpr bool kLeavesIssueSlots = true;
  static constexpr int kAdditions = Sums::kAdditions;

  __device__ Sums& sums() { return sums_; }

  __device__ void multiply(unsigned a_stage, unsigned b_stage) {
    Unit<Weights> units[kPanels];
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      units[i] = B::read(b_stage, Tile::warp_column() / kPanelColumns + i);
    }
    sums_.multiply(units, Tile::kWarpRows, [&](int piece, int row, int k) {
      return rows_.read(a_stage + piece * A::kPieceBytes, row, k);
    });
  }

  __device__ void write_results() const {
    sums_.template write_results<Tile>(Tile::warp_row(), Tile::warp_column(), Tile::kWarpRows);
  }

 private:
  FragmentReader<typename Sums::Half, Tile::kRows, kUnitDepth, Problem::kAAlongK, false> rows_{
      Tile::warp_row(), 0};
  Sums sums_;
};

template <typename Tile, int Pieces, typename Problem, typename Sharing = Unsplit>
__device__ inline void matmul_panels(const Problem& problem, const Sharing& sharing = {}) {
  pipelined_matmul<Tile, PanelAccumulator<Tile, Problem, Pieces>>(problem, sharing);
}

// A warp's own copy of a few rows of A, Depth deep. All its lanes share the work of reading or
// computing them, however few they are. The fragments repeat the last row.
template <typename Problem, int Pieces, int Rows, int Depth>
class WarpRows {
  using Index = typename Problem::Index;
  using Layout = PieceLayout<typename Problem::Element, Pieces, Rows, Depth, true>;
  static constexpr int kInRow = Depth / Problem::kAVector;
  static constexpr int kAcross = kInRow < 32 ? kInRow : 32;  // lanes
  static constexpr int kDown = 32 / kAcross;

 public:
  __device__ WarpRows(const Problem& problem, const TileOrigin<Index>& origin)
      : a_{problem, origin.batch},
        first_(origin.row),
        count_(op::min<Index>(Rows, problem.rows() - origin.row)),
        start_(threadIdx.x / 32 * Layout::kBytes) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < Rows / 8; ++i) {
      offsets_[i] = Layout::offset(op::min(8 * i + lane % 8, count_ - 1), lane / 8 % 2 * 8);
    }
  }

  __device__ int count() const {
    return count_;
  }

  __device__ void fill(Index first_k) const {
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < Depth; first += kAcross * Problem::kAVector) {
      const int position = first + threadIdx.x % kAcross * Problem::kAVector;
      const bool exists = in_range<Depth>(first_k + position, a_.problem.depth());
      const Index k = exists ? first_k + position : first_k;
      // The loads of a round overlap.
      constexpr int kRound = Rows / kDown < 4 ? Rows / kDown : 4;
      int row = threadIdx.x % 32 / kAcross;
#pragma unroll 1
      for (; row + (kRound - 1) * kDown < count_; row += kRound * kDown) {
        copy_rows<kRound>(row, position, k, exists);
      }
#pragma unroll 1
      for (; row < count_; row += kDown) copy_rows<1>(row, position, k, exists);
    }
    __syncwarp();
  }

  // Eight rows, in the first two quadrants.
  __device__ Fragment read(int piece, int row, int k) const {
    const unsigned address = shared_address(start_ + piece * Layout::kPieceBytes) +
                             advance(offsets_[row / 8], Layout::offset(0, k));
    Fragment fragment;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(fragment.quadrants[0]), "=r"(fragment.quadrants[1])
                 : "r"(address));
    return fragment;
  }

 private:
  // Count rows, kDown apart. `row` has no bit in common with those distances.
  template <int Count>
  __device__ void copy_rows(int row, int position, Index k, bool exists) const {
    Vec<typename Problem::Element, Problem::kAVector> vectors[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      vectors[i] = zero_unless(exists, a_.read(first_ + row + i * kDown, k));
    }
    const unsigned offset = start_ + Layout::offset(row, position);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      Layout::put(advance(offset, Layout::offset(i * kDown, 0)), vectors[i]);
    }
  }

  Operand<Problem, true> a_;
  Index first_;
  int count_;
  unsigned start_;
  unsigned offsets_[Rows / 8];  // of this lane's line of each eight rows
};

// As matmul_few_rows.cuh, for 8 or 16 rows: weights go from memory straight to registers, and warps
// take turns along k, Loads units at a time. The block needs the larger of what that takes and
// Warps * Pieces * Rows * Loads * 128 bytes of dynamic shared memory.
template <typename Tile, int Pieces, typename Problem, typename Sharing = Unsplit>
__device__ inline void matmul_panels_few_rows(const Problem& problem, const Sharing& sharing = {}) {
  static_assert(Problem::kAAlongK, "the rows must lie along k");
  using Index = typename Problem::Index;
  using Weights = typename Problem::Weights;
  constexpr int kPanels = Tile::kColumns / kPanelColumns;
  constexpr int kWarpDepth = Tile::kLoads * kUnitDepth;
  constexpr int kStepDepth = Tile::kSlices * kWarpDepth;
  using Sums = PanelSums<Problem, Pieces, kPanels, Tile::kRows, 8>;

  const TileOrigin<Index> origin = tile_origin<Tile>(problem, sharing.tile());
  const typename Weights::template Finder<Tile::kColumns, Problem> b(problem, origin.batch,
                                                                     origin.column);
  const WarpRows<Problem, Pieces, Tile::kRows, kWarpDepth> a(problem, origin);
  const int warp = threadIdx.x / 32;
  const StepRange<Index> steps = sharing.share_of((problem.depth() + kStepDepth - 1) / kStepDepth);
  Sums sums;
  using Long = Stretches<Tile::kLoads * Sums::kAdditions, Problem::kMostDepth / kStepDepth>;
  Bank<Sums, Long> bank;
  prefetch_columns<Tile>(problem, sharing.tile(), steps.first * kStepDepth,
                         (steps.first + steps.count) * kStepDepth, Tile::kThreads);
  await_earlier_kernels();

#pragma unroll 1
  for (Index step = steps.first; step < steps.first + steps.count; ++step) {
    const Index first_unit = (step * Tile::kSlices + warp) * Tile::kLoads;
    const auto exists = [&](int load) {
      return load == 0 || in_range<kWarpDepth>((first_unit + load) * kUnitDepth, problem.depth());
    };
    if (in_range<kStepDepth>(first_unit * kUnitDepth, problem.depth())) {
      Unit<Weights> units[Tile::kLoads][kPanels];
#pragma unroll
      for (int load = 0; load < Tile::kLoads; ++load) {
        if (!exists(load)) break;
#pragma unroll
        for (int i = 0; i < kPanels; ++i) units[load][i].read_global(b, i, first_unit, load);
      }
      a.fill(first_unit * kUnitDepth);
#pragma unroll
      for (int load = 0; load < Tile::kLoads; ++load) {
        if (!exists(load)) break;
        sums.multiply(units[load], a.count(), [&](int piece, int row, int k) {
          return a.read(piece, row, load * kUnitDepth + k);
        });
      }
    }
    const Index done = step + 1 - steps.first;
    if (Long::one_ends(done, steps.count)) bank.deposit(sums, done, steps.count);
  }

  __syncthreads();
  sums.template write_results<Tile>(warp * Tile::kRows, 0, a.count());
  finish_tile<Tile>(problem, origin, sharing);
}

}  // namespace graphc
