// Matmul on sm_90a, for half and bfloat16 operands that lie in memory along k. matmul_tile.cuh
// describes the Problem.
//
// A block stays on its multiprocessor, and takes every gridDim.x-th tile. Its first warpgroup only
// fills a ring of stages in shared memory, and runs ahead from one tile into the next. The others
// multiply. With two teams of those, one multiplies while the other is in its epilogue.
#pragma once

#include "graphc/hopper.cuh"
#include "graphc/matmul_pipeline.cuh"

namespace graphc {

// A team of Groups warpgroups computes Rows x Columns results. Each takes 64 or 128 of the rows.
template <int Rows, int Columns, int Stages, int Groups, int Teams>
struct WarpgroupTile {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kDepth = 64;
  static constexpr int kStages = Stages;
  static constexpr int kGroups = Groups;
  static constexpr int kTeams = Teams;
  static constexpr int kGroupRows = Rows / Groups;
  // A warp takes its sums to the epilogue in patches of 16 rows by this many columns.
  static constexpr int kPatchColumns = Columns % 64 == 0 ? 64 : Columns == 16 ? 16 : 32;

  // The block's dynamic shared memory: the stages, each warp's patch, and the barriers.
  static constexpr unsigned kBInStage = Rows * kBankBytes;
  static constexpr unsigned kStageBytes = (Rows + Columns) * kBankBytes;
  static constexpr unsigned kPatches = Stages * kStageBytes;
  static constexpr unsigned kPatchBytes = 16 * kPatchColumns * sizeof(float);
  static constexpr unsigned kBarriers = kPatches + 4 * Groups * Teams * kPatchBytes;
  static constexpr unsigned kBytes = kBarriers + 8 * (2 * Stages + Teams);

  __device__ static Barrier filled(unsigned stage) { return Barrier(kBarriers + 8 * stage); }
  __device__ static Barrier emptied(unsigned stage) { return filled(Stages + stage); }
  __device__ static Barrier turn_of(unsigned team) { return filled(2 * Stages + team); }
};

// Stands for the TensorMap of an operand that is no plain matrix, such as a convolution's pixels.
struct Gathered {};

template <typename Map>
constexpr bool kIsGathered = sizeof(Map) == sizeof(Gathered);

template <int Stages>
struct RingPosition {
  unsigned stage = 0;
  unsigned lap = 0;

  __device__ void step() {
    if (++stage == Stages) stage = 0, ++lap;
  }
  __device__ void skip(unsigned steps) {
    lap += (stage + steps) / Stages;
    stage = (stage + steps) % Stages;
  }
};

// The whole first warpgroup copies a step of an operand, vector by vector.
template <int Lines, typename Operand, typename Index>
__device__ inline void gather_lines(const Operand& operand, Index first_line, Index first_k,
                                    unsigned to) {
  using Element = typename Operand::Element;
  using Layout = SwizzledLines<Element, 64, 16>;
  constexpr int kPerLine = 64 / Operand::kVector;
  constexpr int kLinesPerSlot = kWarpgroupThreads / kPerLine;
  const int line = threadIdx.x / kPerLine;
  const int position = threadIdx.x % kPerLine * Operand::kVector;
  const Index k = first_k + position;
  const bool has_k = in_range<64>(k, operand.problem.depth());
#pragma unroll(Lines / kLinesPerSlot <= 16 ? Lines / kLinesPerSlot : 4)
  for (int down = 0; down < Lines; down += kLinesPerSlot) {
    const Index outer = first_line + line + down;
    const Source<Element> from = operand.source(outer, k);
    copy_async<Operand::kVector * sizeof(Element)>(
        shared_address(to) + advance(Layout::offset(line, position), Layout::offset(down, 0)),
        from.address, has_k & in_range<Lines>(outer, operand.extent()) & from.inside);
  }
}

template <typename Tile, typename Problem, typename MapA, typename MapB>
__device__ inline void fill_stages(const Problem& problem, unsigned tiles, unsigned steps,
                                   const MapA& a_map, const MapB& b_map) {
  using Index = typename Problem::Index;
  constexpr unsigned kMappedBytes =
      ((kIsGathered<MapA> ? 0 : Tile::kRows) + (kIsGathered<MapB> ? 0 : Tile::kColumns)) *
      kBankBytes;
  RingPosition<Tile::kStages> ring;
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const TileOrigin<Index> origin = tile_origin<Tile>(problem, tile);
#pragma unroll 1
    for (unsigned step = 0; step < steps; ++step, ring.step()) {
      const Index k = Index(step) * Tile::kDepth;
      const unsigned a = ring.stage * Tile::kStageBytes;
      const unsigned b = a + Tile::kBInStage;
      const Barrier filled = Tile::filled(ring.stage);
      Tile::emptied(ring.stage).wait_for_end_of(ring.lap - 1);
      if (kMappedBytes > 0 && threadIdx.x == 0) {
        filled.arrive_expecting(kMappedBytes);
        if constexpr (!kIsGathered<MapA>) a_map.copy_box(origin.row, k, a, filled);
        if constexpr (!kIsGathered<MapB>) b_map.copy_box(origin.column, k, b, filled);
      }
      if constexpr (kIsGathered<MapA>) {
        gather_lines<Tile::kRows>(Operand<Problem, true>{problem, origin.batch}, origin.row, k, a);
      }
      if constexpr (kIsGathered<MapB>) {
        gather_lines<Tile::kColumns>(Operand<Problem, false>{problem, origin.batch}, origin.column,
                                     k, b);
      }
      if constexpr (kIsGathered<MapA> || kIsGathered<MapB>) filled.arrive_after_copies();
    }
  }
  // A thread's copies end with it.
  if constexpr (kIsGathered<MapA> || kIsGathered<MapB>) {
    commit_copies();
    wait_for_copies<0>();
  }
}

// One thread's sums. Their warp has 16 of every 64 rows of its warpgroup.
template <typename Tile, typename Problem>
class WarpgroupAccumulator {
  using Index = typename Problem::Index;
  using Patch = SwizzledLines<float, Tile::kPatchColumns, 32>;
  static constexpr int kDown = Tile::kGroupRows / 64;
  static constexpr int kPatchesAcross = Tile::kColumns / Tile::kPatchColumns;

 public:
  using Sums = WarpgroupProduct<typename Problem::Element, Tile::kColumns>[kDown];

  // `warp` counts from the first that multiplies.
  __device__ explicit WarpgroupAccumulator(unsigned warp)
      : group_row_(warp / 4 % Tile::kGroups * Tile::kGroupRows),
        warp_row_(group_row_ + warp % 4 * 16),
        patch_(Tile::kPatches + warp * Tile::kPatchBytes) {}

  __device__ Sums& sums() { return products_; }

  __device__ void start_multiplying(unsigned stage, bool is_first) {
    const unsigned long long a = describe_lines(stage + group_row_ * kBankBytes);
    const unsigned long long b = describe_lines(stage + Tile::kBInStage);
    open_products();
#pragma unroll
    for (int k = 0; k < Tile::kDepth; k += 16) {
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        // Descriptions count in units of 16 bytes.
        products_[i].start(a + (64 * i * kBankBytes + 2 * k) / 16, b + 2 * k / 16,
                           k > 0 || !is_first);
      }
    }
    commit_products();
  }

  __device__ void finish(const Problem& problem, const TileOrigin<Index>& origin) const {
#pragma unroll 1
    for (int patch = 0; patch < kDown * kPatchesAcross; ++patch) {
      // Registers cannot be indexed, and a copy of the epilogue for each patch is slow to compile.
#pragma unroll
      for (int each = 0; each < kDown * kPatchesAcross; ++each) {
        if (each == patch) write_patch(each / kPatchesAcross, each % kPatchesAcross);
      }
      __syncwarp();
      finish_patch(problem, origin.batch, origin.row + warp_row_ + patch / kPatchesAcross * 64,
                   origin.column + patch % kPatchesAcross * Tile::kPatchColumns);
      __syncwarp();
    }
  }

 private:
  __device__ void write_patch(int down, int across) const {
    const unsigned lane = threadIdx.x % 32;
    const unsigned corner = Patch::offset(lane / 4, lane % 4 * 2);
    const float* sums = products_[down].sums + across * Tile::kPatchColumns / 2;
#pragma unroll
    for (int pair = 0; pair < Tile::kPatchColumns / 4; ++pair) {
      store_sums<2>(patch_ + advance(corner, Patch::offset(pair % 2 * 8, pair / 2 * 8)),
                    sums + 2 * pair);
    }
  }

  __device__ void finish_patch(const Problem& problem, Index batch, Index top, Index left) const {
    constexpr int kWidth = Problem::kOutVector;
    constexpr int kPerRow = Tile::kPatchColumns / kWidth < 32 ? Tile::kPatchColumns / kWidth : 32;
    constexpr int kRowsPerPass = 32 / kPerRow;
    const int first_row = threadIdx.x % 32 / kPerRow;
#pragma unroll 1
    for (int column = threadIdx.x % kPerRow * kWidth; column < Tile::kPatchColumns;
         column += kPerRow * kWidth) {
      if (!in_range<Tile::kColumns>(left + column, problem.columns())) return;
      const auto finish = [&](int down) {
        const unsigned offset = advance(Patch::offset(first_row, column), Patch::offset(down, 0));
        problem.finish(batch, top + first_row + down, left + column,
                       load<kWidth>(shared_pointer<float>(patch_ + offset)));
      };
      // With no test between the rows, their loads of a residual overlap.
      if (in_range<Tile::kRows>(top + 15, problem.rows())) {
#pragma unroll
        for (int down = 0; down < 16; down += kRowsPerPass) finish(down);
      } else {
#pragma unroll 1
        for (int down = 0; first_row + down < problem.rows() - top; down += kRowsPerPass)
          finish(down);
      }
    }
  }

  unsigned group_row_;
  unsigned warp_row_;
  unsigned patch_;
  Sums products_;
};

template <typename Tile, bool Gathers, typename Problem>
__device__ inline void multiply_stages(const Problem& problem, unsigned tiles, unsigned steps,
                                       unsigned warp) {
  const unsigned team = warp / (4 * Tile::kGroups) % Tile::kTeams;
  const auto arrive_as_warp = [](Barrier barrier) {
    if (threadIdx.x % 32 == 0) barrier.arrive();
  };
  WarpgroupAccumulator<Tile, Problem> sums(warp);
  using Long = Stretches<Tile::kDepth / 16, Problem::kMostDepth / Tile::kDepth>;
  Bank<typename WarpgroupAccumulator<Tile, Problem>::Sums, Long> bank;
  RingPosition<Tile::kStages> ring;
  ring.skip(team * steps);
  unsigned turn = team - 1;
#pragma unroll 1
  for (unsigned tile = blockIdx.x + team * gridDim.x; tile < tiles;
       tile += Tile::kTeams * gridDim.x) {
    if constexpr (Tile::kTeams > 1) Tile::turn_of(team).wait_for_end_of(turn++);
    unsigned in_use = 0;
    unsigned step = 0;
#pragma unroll 1
    do {
      Tile::filled(ring.stage).wait_for_end_of(ring.lap);
      if constexpr (Gathers) fence_for_engines();
      sums.start_multiplying(ring.stage * Tile::kStageBytes, step == 0);
      wait_for_products<1>();
      if (step > 0) arrive_as_warp(Tile::emptied(in_use));
      in_use = ring.stage;
      ring.step();
      if (Long::one_ends(step + 1, steps)) {
        wait_for_products<0>();
        bank.deposit(sums.sums(), step + 1, steps);
      }
    } while (++step < steps);
    if constexpr (Tile::kTeams > 1) {
      arrive_as_warp(Tile::turn_of(1 - team));
      ring.skip(steps);
    }
    wait_for_products<0>();
    arrive_as_warp(Tile::emptied(in_use));
    sums.finish(problem, tile_origin<Tile>(problem, tile));
  }
}

// Each map's boxes are a step of its operand: 64 elements of each of the tile's lines.
template <typename Tile, typename Problem, typename MapA, typename MapB>
__device__ inline void matmul_warpgroups(const Problem& problem, unsigned tiles, const MapA& a_map,
                                         const MapB& b_map) {
  static_assert(Problem::kAAlongK && Problem::kBAlongK, "both operands must lie along k");
  using Index = typename Problem::Index;
  constexpr bool kGathers = kIsGathered<MapA> || kIsGathered<MapB>;
  constexpr bool kMaps = !kIsGathered<MapA> || !kIsGathered<MapB>;
  constexpr int kMultipliers = Tile::kGroups * Tile::kTeams;
  // A multiprocessor has 512 for each thread of a warpgroup, and a launch shares them out evenly.
  constexpr int kRegisters = 512 / (1 + kMultipliers) / 8 * 8 * (1 + kMultipliers);
  constexpr int kFillerRegisters = !kGathers ? 32 : kMultipliers == 2 ? 104 : 80;
  constexpr int kMultiplierRegisters = (kRegisters - kFillerRegisters) / kMultipliers / 8 * 8;
  constexpr bool kMovesRegisters = kMultipliers > 1 && Tile::kGroupRows * Tile::kColumns > 64 * 64;

  // With no depth, one step of zeros gives the sums.
  const unsigned steps = problem.depth() > 0 ? (problem.depth() - 1) / Tile::kDepth + 1 : 1;
  if (threadIdx.x < Tile::kStages) {
    Tile::filled(threadIdx.x).initialize(kGathers * kWarpgroupThreads + kMaps);
    Tile::emptied(threadIdx.x).initialize(4 * Tile::kGroups);
    if (threadIdx.x < Tile::kTeams) Tile::turn_of(threadIdx.x).initialize(4 * Tile::kGroups);
    fence_for_engines();
  } else if (threadIdx.x == 32) {
    if constexpr (!kIsGathered<MapA>) a_map.prefetch_self();
    if constexpr (!kIsGathered<MapB>) b_map.prefetch_self();
  }
  __syncthreads();

  // The shuffle tells the compiler that a warp's threads agree.
  const unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (warp < 4) {
    if constexpr (kMovesRegisters) give_up_registers<kFillerRegisters>();
    if (warp == 3) prefetch_columns<Tile>(problem, blockIdx.x, Index(0), problem.depth(), 32);
    await_earlier_kernels();
    if (kGathers || threadIdx.x == 0) fill_stages<Tile>(problem, tiles, steps, a_map, b_map);
  } else {
    if constexpr (kMovesRegisters) take_registers<kMultiplierRegisters>();
    await_earlier_kernels();
    multiply_stages<Tile, kGathers>(problem, tiles, steps, warp - 4);
  }
}

}  // namespace graphc
