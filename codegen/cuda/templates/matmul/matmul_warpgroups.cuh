// Matmul on sm_90a, for operands of 16 or 8 bits that lie along k. A 16-bit B may lie along n
// instead. matmul_tile.cuh describes the Problem.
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

// The whole first warpgroup copies or computes Lines of an operand, vector by vector. They run
// along k, or else along m or n.
template <int Lines, bool AlongK, typename Operand, typename Index>
__device__ inline void gather_lines(const Operand& operand, Index first_line, Index first_position,
                                    unsigned to) {
  using Element = typename Operand::Element;
  constexpr int kLength = kBankBytes / sizeof(Element);
  using Layout = SwizzledLines<Element, kLength, 16>;
  constexpr int kPerLine = kLength / Operand::kVector;
  constexpr int kLinesPerSlot = kWarpgroupThreads / kPerLine;
  constexpr int kSlots = Lines / kLinesPerSlot;
  const int own_line = threadIdx.x / kPerLine;
  const int own_position = threadIdx.x % kPerLine * Operand::kVector;
  const Index depth = operand.problem.depth();
  const Index position = first_position + own_position;
  // A tile may be several lines wide, and only the depth is known to be whole steps.
  const bool has_position =
      AlongK ? in_range<kLength>(position, depth) : position < operand.extent();
  const auto line = [&](int slot) { return first_line + own_line + slot * kLinesPerSlot; };
  const auto exists = [&](int slot) {
    return has_position & in_range<Lines>(line(slot), AlongK ? operand.extent() : depth);
  };
  const auto offset = [&](int slot) {
    return advance(Layout::offset(own_line, own_position), Layout::offset(slot * kLinesPerSlot, 0));
  };
  if constexpr (Operand::kInMemory) {
#pragma unroll(kSlots <= 16 ? kSlots : 4)
    for (int slot = 0; slot < kSlots; ++slot) {
      const Source<Element> from =
          AlongK ? operand.source(line(slot), position) : operand.source(position, line(slot));
      copy_async<Operand::kVector * sizeof(Element)>(shared_address(to) + offset(slot),
                                                     from.address, exists(slot) & from.inside);
    }
  } else {
    // The loads of a round overlap. Past an edge they read the first vector again.
    constexpr int kRound = kSlots % 4 == 0 ? 4 : kSlots % 2 == 0 ? 2 : 1;
#pragma unroll 1
    for (int first = 0; first < kSlots; first += kRound) {
      Vec<Element, Operand::kVector> vectors[kRound] = {};
#pragma unroll
      for (int i = 0; i < kRound && depth > 0; ++i) {
        const Index across = exists(first + i) ? line(first + i) : 0;
        const Index along = exists(first + i) ? position : 0;
        vectors[i] = AlongK ? operand.read(across, along) : operand.read(along, across);
      }
#pragma unroll
      for (int i = 0; i < kRound; ++i) {
        store(shared_pointer<Element>(to + offset(first + i)),
              zero_unless(exists(first + i), vectors[i]));
      }
    }
  }
}

// Whether the first warpgroup stores to the stages, beside starting copies.
template <typename Problem>
__device__ constexpr bool computes_lines() {
  if constexpr (kHasPanels<Problem>) {
    return !Problem::kAInMemory;
  } else {
    return !Problem::kAInMemory || !Problem::kBInMemory;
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
        gather_lines<Tile::kRows, true>(Operand<Problem, true>{problem, origin.batch}, origin.row,
                                        k, a);
      }
      if constexpr (kIsGathered<MapB>) Accumulator::gather_b(problem, origin, k, b);
      if constexpr (kIsGathered<MapA> || kIsGathered<MapB>) filled.arrive_after_copies();
      if constexpr (computes_lines<Problem>()) filled.arrive();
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
  // Along n, each 64 columns are a slab of lines, and have a product of their own.
  static constexpr bool kAlongK = Problem::kBAlongK;
  static constexpr int kSlabColumns = kAlongK ? kColumns : 64;
  static constexpr int kSlabs = kColumns / kSlabColumns;
  static constexpr unsigned kSlabBytes = kSlabColumns * kBankBytes;
  using B = Choose<kAlongK, typename Factors::B, AlongColumns<typename Factors::B>>;

 public:
  using Tile = WarpgroupMemory<Shape, kColumns * kBankBytes, 16, kPatchColumns>;
  using Sums = WarpgroupProduct<typename Factors::A, B, kSlabColumns>[kDown * kSlabs];
  static constexpr int kDepth = kBankBytes / sizeof(typename Problem::Element);
  static constexpr bool kReadsBByEngine = true;

  __device__ static void gather_b(const Problem& problem, const TileOrigin<Index>& origin, Index k,
                                  unsigned to) {
    const Operand<Problem, false> b{problem, origin.batch};
    if constexpr (kAlongK) {
      gather_lines<kColumns, true>(b, origin.column, k, to);
    } else {
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        gather_lines<kDepth, false>(b, k, origin.column + slab * kSlabColumns,
                                    to + slab * kSlabBytes);
      }
    }
  }

  // `warp` counts from the first that multiplies.
  __device__ explicit WarpgroupAccumulator(unsigned warp)
      : group_row_(warp / 4 % Tile::kGroups * kGroupRows),
        warp_row_(group_row_ + warp % 4 * 16),
        patch_(Tile::patch(warp)) {}

  __device__ Sums& sums() {
    return products_;
  }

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
      constexpr int kInSlab = kSlabColumns / kPatchColumns;
      const auto* sums = products_[patch / kInSlab].sums + patch % kInSlab * kPatchColumns / 2;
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
      for (int i = 0; i < kDown * kSlabs; ++i) {
        const unsigned in_a = i / kSlabs * 64 * kBankBytes + bytes;
        const unsigned in_b = i % kSlabs * kSlabBytes + (kAlongK ? bytes : bytes / 2 * kBankBytes);
        // Descriptions count in units of 16 bytes.
        sums[i].start(a + in_a / 16, b + in_b / 16, bytes > 0 || !is_first);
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
    Tile::filled(threadIdx.x)
        .initialize((kGathers + computes_lines<Problem>()) * kWarpgroupThreads + kMaps);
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
  run_warpgroups<WarpgroupAccumulator<Shape, Problem>>(problem, tiles, a_map, b_map);
}

}  // namespace graphc
