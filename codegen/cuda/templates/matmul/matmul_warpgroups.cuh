// Matmul on sm_90a, for operands of 16 or 8 bits that lie in memory along k. matmul_tile.cuh
// describes the Problem.
//
// A block stays on its multiprocessor, and takes every gridDim.x-th tile. Its first warpgroup only
// fills a ring of stages in shared memory, and runs ahead from one tile into the next. The others
// multiply. With two teams of those, one multiplies while the other is in its epilogue.
#pragma once

#include "graphc/hopper.cuh"
#include "graphc/matmul_pipeline.cuh"

namespace graphc {

// A team of Groups warpgroups computes Rows x Columns results. A step is 128 bytes of each row.
template <int Rows, int Columns, int Stages, int Groups, int Teams>
struct WarpgroupTile {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kStages = Stages;
  static constexpr int kGroups = Groups;
  static constexpr int kTeams = Teams;
};

// The block's dynamic shared memory: the stages, the patch through which each warp takes its sums
// to the epilogue, and the barriers.
template <typename Shape, unsigned BBytes, int PatchRows, int PatchColumns>
struct WarpgroupMemory : Shape {
  static constexpr int kPatchRows = PatchRows;
  static constexpr int kPatchColumns = PatchColumns;
  using Patch = SwizzledLines<float, PatchColumns, 32>;

  static constexpr unsigned kBInStage = Shape::kRows * kBankBytes;
  static constexpr unsigned kStageBytes = kBInStage + (BBytes + 1023) / 1024 * 1024;

  __device__ static constexpr unsigned patch(unsigned warp) {
    return Shape::kStages * kStageBytes + warp * PatchRows * Patch::kLineBytes;
  }
  __device__ static Barrier filled(unsigned stage) {
    return Barrier(patch(4 * Shape::kGroups * Shape::kTeams) + 8 * stage);
  }
  __device__ static Barrier emptied(unsigned stage) { return filled(Shape::kStages + stage); }
  __device__ static Barrier turn_of(unsigned team) { return filled(2 * Shape::kStages + team); }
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
  constexpr int kDepth = kBankBytes / sizeof(Element);
  using Layout = SwizzledLines<Element, kDepth, 16>;
  constexpr int kPerLine = kDepth / Operand::kVector;
  constexpr int kLinesPerSlot = kWarpgroupThreads / kPerLine;
  const int line = threadIdx.x / kPerLine;
  const int position = threadIdx.x % kPerLine * Operand::kVector;
  const Index k = first_k + position;
  const bool has_k = in_range<kDepth>(k, operand.problem.depth());
#pragma unroll(Lines / kLinesPerSlot <= 16 ? Lines / kLinesPerSlot : 4)
  for (int down = 0; down < Lines; down += kLinesPerSlot) {
    const Index outer = first_line + line + down;
    const Source<Element> from = operand.source(outer, k);
    copy_async<Operand::kVector * sizeof(Element)>(
        shared_address(to) + advance(Layout::offset(line, position), Layout::offset(down, 0)),
        from.address, has_k & in_range<Lines>(outer, operand.extent()) & from.inside);
  }
}

template <typename Accumulator, typename Problem, typename MapA, typename MapB>
__device__ inline void fill_stages(const Problem& problem, unsigned tiles, unsigned steps,
                                   const MapA& a_map, const MapB& b_map) {
  using Index = typename Problem::Index;
  using Tile = typename Accumulator::Tile;
  constexpr unsigned kMappedBytes =
      ((kIsGathered<MapA> ? 0 : Tile::kRows) + (kIsGathered<MapB> ? 0 : Tile::kColumns)) *
      kBankBytes;
  RingPosition<Tile::kStages> ring;
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const TileOrigin<Index> origin = tile_origin<Tile>(problem, tile);
#pragma unroll 1
    for (unsigned step = 0; step < steps; ++step, ring.step()) {
      const Index k = Index(step) * Accumulator::kDepth;
      // A map takes its lines for 16-bit elements, whatever they hold.
      const Index position = Index(step) * Index(kBankBytes / 2);
      const unsigned a = ring.stage * Tile::kStageBytes;
      const unsigned b = a + Tile::kBInStage;
      const Barrier filled = Tile::filled(ring.stage);
      Tile::emptied(ring.stage).wait_for_end_of(ring.lap - 1);
      if (kMappedBytes > 0 && threadIdx.x == 0) {
        filled.arrive_expecting(kMappedBytes);
        if constexpr (!kIsGathered<MapA>) a_map.copy_box(origin.row, position, a, filled);
        if constexpr (!kIsGathered<MapB>) b_map.copy_box(origin.column, position, b, filled);
      }
      if constexpr (kIsGathered<MapA>) {
        gather_lines<Tile::kRows>(Operand<Problem, true>{problem, origin.batch}, origin.row, k, a);
      }
      if constexpr (kIsGathered<MapB>) Accumulator::gather_b(problem, origin, k, b);
      if constexpr (kIsGathered<MapA> || kIsGathered<MapB>) filled.arrive_after_copies();
    }
  }
  // A thread's copies end with it.
  if constexpr (kIsGathered<MapA> || kIsGathered<MapB>) {
    commit_copies();
    wait_for_copies<0>();
  }
}

// The warp calls the epilogue on the patch at `offset`, whose corner is `at`.
template <typename Tile, typename Problem, typename Index>
__device__ inline void finish_patch(const Problem& problem, unsigned offset,
                                    const TileOrigin<Index>& at) {
  using Patch = typename Tile::Patch;
  constexpr int kWidth = Problem::kOutVector;
  constexpr int kPerRow = Tile::kPatchColumns / kWidth < 32 ? Tile::kPatchColumns / kWidth : 32;
  constexpr int kRowsPerPass = 32 / kPerRow;
  const int first_row = threadIdx.x % 32 / kPerRow;
#pragma unroll 1
  for (int column = threadIdx.x % kPerRow * kWidth; column < Tile::kPatchColumns;
       column += kPerRow * kWidth) {
    if (!in_range<Tile::kColumns>(at.column + column, problem.columns())) return;
    const auto finish = [&](int down) {
      const unsigned sums = advance(Patch::offset(first_row, column), Patch::offset(down, 0));
      problem.finish(at.batch, at.row + first_row + down, at.column + column,
                     load<kWidth>(shared_pointer<SumOf<Problem>>(offset + sums)));
    };
    // With no test between the rows, their loads of a residual overlap.
    if (in_range<Tile::kRows>(at.row + Tile::kPatchRows - 1, problem.rows())) {
#pragma unroll
      for (int down = 0; down < Tile::kPatchRows; down += kRowsPerPass) finish(down);
    } else {
#pragma unroll 1
      for (int down = 0; first_row + down < problem.rows() - at.row; down += kRowsPerPass)
        finish(down);
    }
  }
}

// `write(i)` stores the sums of patch i, and `corner(i)` says where it lies.
template <typename Tile, int Patches, typename Problem, typename Write, typename Corner>
__device__ inline void finish_patches(const Problem& problem, unsigned offset, Write write,
                                      Corner corner) {
#pragma unroll 1
  for (int patch = 0; patch < Patches; ++patch) {
    // Registers cannot be indexed, and a copy of the epilogue for each patch is slow to compile.
#pragma unroll
    for (int each = 0; each < Patches; ++each) {
      if (each == patch) write(each);
    }
    __syncwarp();
    finish_patch<Tile>(problem, offset, corner(patch));
    __syncwarp();
  }
}

// One thread's sums. Each group takes 64 or 128 of the rows, and a warp 16 of every 64 of those.
template <typename Shape, typename Problem>
class WarpgroupAccumulator {
  using Index = typename Problem::Index;
  using Factors = FactorsOf<Problem>;
  static constexpr int kColumns = Shape::kColumns;
  static constexpr int kPatchColumns = kColumns % 64 == 0 ? 64 : kColumns == 16 ? 16 : 32;
  static constexpr int kGroupRows = Shape::kRows / Shape::kGroups;
  static constexpr int kDown = kGroupRows / 64;
  static constexpr int kPatchesAcross = kColumns / kPatchColumns;

 public:
  using Tile = WarpgroupMemory<Shape, kColumns * kBankBytes, 16, kPatchColumns>;
  using Sums = WarpgroupProduct<typename Factors::A, typename Factors::B, kColumns>[kDown];
  static constexpr int kDepth = kBankBytes / sizeof(typename Problem::Element);
  static constexpr bool kReadsBByEngine = true;

  __device__ static void gather_b(const Problem& problem, const TileOrigin<Index>& origin, Index k,
                                  unsigned to) {
    gather_lines<kColumns>(Operand<Problem, false>{problem, origin.batch}, origin.column, k, to);
  }

  // `warp` counts from the first that multiplies.
  __device__ explicit WarpgroupAccumulator(unsigned warp)
      : group_row_(warp / 4 % Tile::kGroups * kGroupRows),
        warp_row_(group_row_ + warp % 4 * 16),
        patch_(Tile::patch(warp)) {}

  __device__ Sums& sums() { return products_; }

  __device__ void start_multiplying(unsigned stage, bool is_first) {
    if constexpr (kIsByteFloat<typename Factors::A>) {
      // These tensor cores keep only 14 bits of a sum, so each step's are added up outside them.
      // Another warpgroup multiplies meanwhile.
      Sums terms;
      start(terms, stage, true);
      wait_for_products<0>();
#pragma unroll
      for (int i = 0; i < kDown * kColumns / 2; ++i) {
        float& term = terms[i / (kColumns / 2)].sums[i % (kColumns / 2)];
        float& sum = products_[i / (kColumns / 2)].sums[i % (kColumns / 2)];
        asm volatile("" : "+f"(term)::"memory");
        sum = is_first ? term : sum + term;
      }
    } else {
      start(products_, stage, is_first);
    }
  }

  __device__ void finish(const Problem& problem, const TileOrigin<Index>& origin) const {
    using Patch = typename Tile::Patch;
    const unsigned lane = threadIdx.x % 32;
    const unsigned corner = Patch::offset(lane / 4, lane % 4 * 2);
    const auto write = [&](int patch) {
      const auto* sums =
          products_[patch / kPatchesAcross].sums + patch % kPatchesAcross * kPatchColumns / 2;
#pragma unroll
      for (int pair = 0; pair < kPatchColumns / 4; ++pair) {
        store_sums<2>(patch_ + advance(corner, Patch::offset(pair % 2 * 8, pair / 2 * 8)),
                      sums + 2 * pair);
      }
    };
    finish_patches<Tile, kDown * kPatchesAcross>(problem, patch_, write, [&](int patch) {
      return TileOrigin<Index>{origin.batch,
                               origin.row + Index(warp_row_) + patch / kPatchesAcross * 64,
                               origin.column + patch % kPatchesAcross * kPatchColumns};
    });
  }

 private:
  __device__ void start(Sums& sums, unsigned stage, bool is_first) const {
    const unsigned long long a = describe_lines(stage + group_row_ * kBankBytes);
    const unsigned long long b = describe_lines(stage + Tile::kBInStage);
    open_products();
#pragma unroll
    for (int bytes = 0; bytes < kBankBytes; bytes += 32) {
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        // Descriptions count in units of 16 bytes.
        sums[i].start(a + (64 * i * kBankBytes + bytes) / 16, b + bytes / 16,
                      bytes > 0 || !is_first);
      }
    }
    commit_products();
  }

  unsigned group_row_;
  unsigned warp_row_;
  unsigned patch_;
  Sums products_;
};

// With Fences, wgmma reads what threads have copied.
template <typename Accumulator, bool Fences, typename Problem>
__device__ inline void multiply_stages(const Problem& problem, unsigned tiles, unsigned steps,
                                       unsigned warp) {
  using Tile = typename Accumulator::Tile;
  const unsigned team = warp / (4 * Tile::kGroups) % Tile::kTeams;
  const auto arrive_as_warp = [](Barrier barrier) {
    if (threadIdx.x % 32 == 0) barrier.arrive();
  };
  Accumulator sums(warp);
  using Long = Stretches<4, kMostRoundedSteps<Problem, Accumulator::kDepth>>;
  Bank<typename Accumulator::Sums, Long> bank;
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
      if constexpr (Fences) fence_for_engines();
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

template <typename Accumulator, typename Problem, typename MapA, typename MapB>
__device__ inline void run_warpgroups(const Problem& problem, unsigned tiles, const MapA& a_map,
                                      const MapB& b_map) {
  static_assert(Problem::kAAlongK, "the rows must lie along k");
  using Index = typename Problem::Index;
  using Tile = typename Accumulator::Tile;
  constexpr bool kGathersLines =
      kIsGathered<MapA> || (kIsGathered<MapB> && Accumulator::kReadsBByEngine);
  constexpr bool kGathers = kIsGathered<MapA> || kIsGathered<MapB>;
  constexpr bool kMaps = !kIsGathered<MapA> || !kIsGathered<MapB>;
  constexpr int kMultipliers = Tile::kGroups * Tile::kTeams;
  // A multiprocessor has 512 for each thread of a warpgroup, and a launch shares them out evenly.
  constexpr int kRegisters = 512 / (1 + kMultipliers) / 8 * 8 * (1 + kMultipliers);
  constexpr int kFillerRegisters = !kGathers           ? 32
                                   : !kGathersLines    ? 72
                                   : kMultipliers == 2 ? 104
                                                       : 80;
  constexpr int kMultiplierRegisters = (kRegisters - kFillerRegisters) / kMultipliers / 8 * 8;
  constexpr bool kMovesRegisters =
      kMultipliers > 1 && Tile::kRows * Tile::kColumns / Tile::kGroups > 64 * 64;

  // With no depth, one step of zeros gives the sums.
  const unsigned steps = problem.depth() > 0 ? (problem.depth() - 1) / Accumulator::kDepth + 1 : 1;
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
    if (kGathers || threadIdx.x == 0) fill_stages<Accumulator>(problem, tiles, steps, a_map, b_map);
  } else {
    if constexpr (kMovesRegisters) take_registers<kMultiplierRegisters>();
    await_earlier_kernels();
    multiply_stages<Accumulator, kGathersLines>(problem, tiles, steps, warp - 4);
  }
}

// Each map's boxes are a step of its operand: 128 bytes of each of the tile's lines.
template <typename Shape, typename Problem, typename MapA, typename MapB>
__device__ inline void matmul_warpgroups(const Problem& problem, unsigned tiles, const MapA& a_map,
                                         const MapB& b_map) {
  static_assert(Problem::kBAlongK, "the columns must lie along k");
  run_warpgroups<WarpgroupAccumulator<Shape, Problem>>(problem, tiles, a_map, b_map);
}

}  // namespace graphc
