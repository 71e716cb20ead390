// Quantized weights that multiply floats. They lie in memory as the tensor cores take them, so a
// lane's load of 16 bytes becomes whole fragments with no exchange between lanes.
//
// In place of B's constants and functions (matmul_tile.cuh), such a Problem has
//
//   using Weights = Panels<u4, 32, half, 8>;
//   Weights::Matrix b_matrix(Index batch) const;
//
// The weights are the products' *left* operand, since only that can come from registers under
// wgmma, and since few rows then waste less. So a thread's sums are transposed.
//
// A panel has 16 columns, of which each four lanes take two neighbours. It is a run of units that
// are 64 deep, each four fragments of mma in the order of the lanes. Both axes are padded to whole
// units. A panel's scales are [blocks, 16], and so are its zero points.
#pragma once

#include "graphc/matmul_tensor_core.cuh"

namespace graphc {

constexpr int kPanelColumns = 16;
constexpr int kUnitDepth = 64;

// B is (level - zero) * scale, with one scale for each Block of a column, or none if that is 0. A
// zero point is a level too: the constant Zero, or else a byte beside each scale.
template <typename CodeType, int Block = 0, typename ScaleType = float, int Zero = 0,
          bool HasZeros = false>
struct Panels {
  using Code = CodeType;
  using Scale = ScaleType;
  using ZeroPoint = Choose<kSame<Code, i8>, i8, u8>;
  static constexpr int kBits = Widening<Code, half>::kBits;
  static constexpr int kUnitBytes = kPanelColumns * kUnitDepth * kBits / 8;
  static constexpr int kLoadBytes = kBits < 4 ? 4 * kBits : 16;  // of a lane
  static constexpr bool kScaled = Block > 0;
  static constexpr bool kHasZeros = HasZeros;
  static constexpr int kZero = Zero;
  // A granule is a part of a unit that no block's edge crosses.
  static constexpr int kGranuleDepth = Block % 64 == 0 ? 64 : Block % 32 == 0 ? 32 : 16;
  static constexpr int kGranules = kUnitDepth / kGranuleDepth;
  static_assert(Block % 16 == 0, "a fragment has one scale");

  struct Matrix {
    const void* levels;
    const Scale* scales;
    const ZeroPoint* zeros;
  };

  // Finds the parts of the panels of a tile that is Columns wide. Those past the edge repeat the
  // last.
  template <int Columns, typename Problem>
  struct Finder {
    using Index = typename Problem::Index;

    __device__ Finder(const Problem& problem, Index batch, Index first_column)
        : matrix(problem.b_matrix(batch)),
          first_panel(first_column / kPanelColumns),
          columns(problem.columns()),
          depth(problem.depth()) {}

    // Constants are added last, where they can become a load's immediate.
    __device__ const char* levels(int panel, Index unit, int further = 0) const {
      const Index units = (depth + kUnitDepth - 1) / kUnitDepth;
      return static_cast<const char*>(matrix.levels) + (first_panel * units + unit) * kUnitBytes +
             (within(panel) * units + further) * kUnitBytes;
    }
    // Among `all` scales or zero points. Granules count from the start of the unit.
    template <typename T>
    __device__ const T* parameters(const T* all, int panel, Index unit, int granule) const {
      constexpr int kInBlock = kScaled ? Block / kGranuleDepth : 1;
      const Index blocks = (depth + kInBlock * kGranuleDepth - 1) / (kInBlock * kGranuleDepth);
      Index block = unit * kGranules;
      if (kInBlock > 1 || depth % kUnitDepth != 0) {
        __builtin_assume(block >= 0);
        block = op::min<Index>((block + granule) / kInBlock, blocks - 1);
        granule = 0;
      }
      return all + (first_panel * blocks + block) * kPanelColumns +
             (within(panel) * blocks + granule) * kPanelColumns;
    }
    __device__ Index within(int panel) const {
      if (columns % Columns == 0) return panel;
      return op::min<Index>(panel, (columns - 1) / kPanelColumns - first_panel);
    }

    Matrix matrix;
    Index first_panel;
    Index columns;
    Index depth;
  };

  // For prefetch_columns: this thread takes every `stride`-th line of the cache, from `first` on.
  template <int Columns, typename Problem, typename Index>
  __device__ static void prefetch_levels(const Problem& problem, const TileOrigin<Index>& origin,
                                         Index first_k, Index end_k, unsigned first,
                                         unsigned stride) {
    constexpr int kPanels = Columns / kPanelColumns;
    const Finder<Columns, Problem> finder(problem, origin.batch, origin.column);
    const unsigned units = (end_k - first_k + kUnitDepth - 1) / kUnitDepth;
#pragma unroll 1
    for (unsigned i = first; i < units * (kUnitBytes / kBankBytes) * kPanels; i += stride) {
      prefetch(finder.levels(i % kPanels, first_k / kUnitDepth) + i / kPanels * kBankBytes);
    }
  }
};

// Weights are read once, so they stay out of the L1 cache. As plain loads, the compiler would move
// them down to their first use.
template <typename T>
__device__ inline T load_now(const void* address) {
  unsigned w[4];
  if constexpr (sizeof(T) == 16) {
    asm volatile("ld.global.nc.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(address));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.global.nc.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("ld.global.nc.b32 %0, [%1];" : "=r"(w[0]) : "l"(address));
  } else {
    asm volatile("ld.global.nc.u16 %0, [%1];" : "=r"(w[0]) : "l"(address));
  }
  T value;
  memcpy(&value, w, sizeof value);
  return value;
}

// A lane's share of a unit.
template <typename Weights>
struct Unit {
  using Code = typename Weights::Code;
  using Scale = typename Weights::Scale;
  using Words = Vec<unsigned, Weights::kLoadBytes / 4>;
  using Scales = Vec<Scale, 2>;
  using Zeros = Vec<typename Weights::ZeroPoint, 2>;
  static constexpr int kLoads = Weights::kUnitBytes / (32 * sizeof(Words));

  __device__ static unsigned words_at(int load) {
    return (load * 32 + threadIdx.x % 32) * sizeof(Words);
  }
  __device__ static unsigned first_column() { return threadIdx.x % 32 / 4 * 2; }

  // Of the unit that is `further` after `unit`.
  template <typename Finder, typename Index>
  __device__ void read_global(const Finder& finder, int panel, Index unit, int further) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      words[i] = load_now<Words>(finder.levels(panel, unit, further) + words_at(i));
    }
#pragma unroll
    for (int i = 0; i < Weights::kGranules * Weights::kScaled; ++i) {
      const int granule = further * Weights::kGranules + i;
      scales[i] = load_now<Scales>(
          finder.parameters(finder.matrix.scales + first_column(), panel, unit, granule));
      if constexpr (Weights::kHasZeros) {
        zeros[i] = load_now<Zeros>(
            finder.parameters(finder.matrix.zeros + first_column(), panel, unit, granule));
      }
    }
  }

  // The fragments of one granule, each 16 deep. Their quadrants alternate between the lane's two
  // columns.
  template <typename Half, bool WithScales>
  __device__ void widen_granule(int granule, Fragment* fragments) const {
    using P = Pair<Half>;
    using W = Widening<Code, Half>;
    constexpr int kPairsInWord = 16 / Weights::kBits;
    constexpr int kQuadrants = Weights::kGranuleDepth / 4;
    // The levels of bytes are large, so their scales are often subnormal where the weights are not.
    constexpr bool kTinyScales =
        WithScales && Weights::kBits == 8 && kSame<Half, half> && !kSame<Scale, half>;
    constexpr bool kIsRaw = kIsExact<Code, Half> && !Weights::kHasZeros && Weights::kZero == 0;
#pragma unroll
    for (int q = 0; q < kQuadrants; q += 2) {
      const int word = (granule * kQuadrants + q) / kPairsInWord;
      W::raw(words[word / 4][word % 4], (granule * kQuadrants + q) % kPairsInWord,
             fragments[q / 4].quadrants + q % 4);
    }
#pragma unroll
    for (int column = 0; column < 2; ++column) {
      unsigned factor = P::power_of_two(W::kExponent);
      unsigned offset =
          W::offset(Weights::kHasZeros ? zeros[granule][column] : Weights::kZero, column);
      unsigned scale = 0;
      if constexpr (kTinyScales) {
        // The levels then take over a part of the scale.
        const float whole = scales[granule][column];
        const bool is_tiny = op::abs(whole) < 0x1p-10f;
        factor = is_tiny ? P::power_of_two(W::kExponent - 10) : factor;
        offset = P::multiply_add(offset, P::power_of_two(is_tiny ? -10 : 0));
        scale = P::of(is_tiny ? whole * 0x1p10f : whole);
      } else if constexpr (WithScales) {
        scale = P::of(Choose<kSame<Scale, Half>, Half, float>(scales[granule][column]));
      }
#pragma unroll
      for (int q = column; q < kQuadrants; q += 2) {
        unsigned value = fragments[q / 4].quadrants[q % 4];
        if constexpr (kTinyScales || !kIsRaw) value = P::multiply_add(value, factor, offset);
        fragments[q / 4].quadrants[q % 4] = WithScales ? P::multiply_add(value, scale) : value;
      }
    }
  }

  Words words[kLoads];
  Scales scales[Weights::kGranules];
  Zeros zeros[Weights::kGranules];
};

// One unit of each panel of a tile, in shared memory: all levels, all scales, all zero points.
template <typename Weights, int Columns>
struct PanelStage {
  using Scale = typename Weights::Scale;
  static constexpr int kPanels = Columns / kPanelColumns;
  static constexpr int kParameters = Weights::kScaled * Columns * Weights::kGranules;
  static constexpr unsigned kScales = kPanels * Weights::kUnitBytes;
  static constexpr unsigned kZeros = kScales + kParameters * sizeof(Scale);
  static constexpr unsigned kBytes =
      (kZeros + Weights::kHasZeros * kParameters + kBankBytes - 1) / kBankBytes * kBankBytes;

  // The block's first Threads start the copies.
  template <int Threads, typename Finder, typename Index>
  __device__ static void fill(const Finder& finder, Index unit, unsigned stage, bool wanted) {
    copy_runs<Threads, kPanels, Weights::kUnitBytes>(
        stage, wanted, [&](int panel) { return finder.levels(panel, unit); });
    constexpr int kRuns = kParameters / kPanelColumns;
    constexpr int kGranules = Weights::kGranules;
    copy_runs<Threads, kRuns, kPanelColumns * sizeof(Scale)>(stage + kScales, wanted, [&](int run) {
      return finder.parameters(finder.matrix.scales, run / kGranules, unit, run % kGranules);
    });
    copy_runs<Threads, kRuns * Weights::kHasZeros, kPanelColumns>(
        stage + kZeros, wanted, [&](int run) {
          return finder.parameters(finder.matrix.zeros, run / kGranules, unit, run % kGranules);
        });
  }

  __device__ static Unit<Weights> read(unsigned stage, unsigned panel) {
    using U = Unit<Weights>;
    U unit;
#pragma unroll
    for (int i = 0; i < U::kLoads; ++i) {
      unit.words[i] =
          *shared_pointer<typename U::Words>(stage + panel * Weights::kUnitBytes + U::words_at(i));
    }
#pragma unroll
    for (int i = 0; i < Weights::kGranules * Weights::kScaled; ++i) {
      const unsigned at = (panel * Weights::kGranules + i) * kPanelColumns + U::first_column();
      unit.scales[i] = *shared_pointer<typename U::Scales>(stage + kScales + at * sizeof(Scale));
      if constexpr (Weights::kHasZeros) {
        unit.zeros[i] = *shared_pointer<typename U::Zeros>(stage + kZeros + at);
      }
    }
    return unit;
  }

 private:
  template <int Threads, int Runs, int RunBytes, typename Find>
  __device__ static void copy_runs(unsigned to, bool wanted, Find find) {
    constexpr int kInRun = RunBytes / 16;
    __builtin_assume(threadIdx.x < Threads);
#pragma unroll
    for (int first = 0; first < Runs * kInRun; first += Threads) {
      const unsigned i = first + threadIdx.x;
      copy_async<16>(shared_address(to) + 16 * i,
                     reinterpret_cast<const char*>(find(i / kInRun)) + i % kInRun * 16, true,
                     wanted & (int(i) < Runs * kInRun));
    }
  }
};

// Of a lane's four sums for one panel and 8 rows, stores those of its first or its second row.
__device__ inline void store_panel_sums(unsigned offset, const float* sums, int row) {
  const float pair[] = {sums[row], sums[2 + row]};
  store_sums<2>(offset, pair);
}

// The first of a lane's two rows in each 8.
__device__ inline unsigned sum_row() {
  return threadIdx.x % 4 * 2;
}

}  // namespace graphc
