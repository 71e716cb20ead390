// matmul_warpgroups.cuh for 16-bit floats times quantized weights (panels.cuh). A warp widens its
// own panels in registers, from where wgmma takes them, while the product before is under way.
#pragma once

#include "graphc/matmul_warpgroups.cuh"
#include "graphc/panels.cuh"

namespace graphc {

// A thread's sums for one panel of each of the four warps, and Rows rows.
template <typename Half, int Rows>
struct PanelProduct;

// `first` only gives the sums the numbers that they have in hopper.cuh.
// clang-format off
#define GRAPHC_DEFINE_PANEL_PRODUCT(Half, type, Rows, Sums, fragment)                              \
  template <>                                                                                      \
  struct PanelProduct<Half, Rows> {                                                                \
    float sums[Sums];                                                                              \
    __device__ void start(const Fragment& a, unsigned long long b, int adds) {                     \
      [[maybe_unused]] int first;                                                                  \
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #Rows \
                   "k16.f32." type "." type " {" GRAPHC_NAMES_##Sums "}, {" fragment               \
                   "}, %1, p, 1, 1, 0; }"                                                          \
                   : "=r"(first), "+l"(b), "+r"(adds), GRAPHC_SUMS_##Sums("+f", 0)                 \
                   : "r"(a.quadrants[0]), "r"(a.quadrants[1]), "r"(a.quadrants[2]),                \
                     "r"(a.quadrants[3]));                                                         \
    }                                                                                              \
  };
#define GRAPHC_DEFINE_PANEL_PRODUCTS(Rows, Sums, fragment)       \
  GRAPHC_DEFINE_PANEL_PRODUCT(half, "f16", Rows, Sums, fragment) \
  GRAPHC_DEFINE_PANEL_PRODUCT(bfloat16, "bf16", Rows, Sums, fragment)
// clang-format on
GRAPHC_DEFINE_PANEL_PRODUCTS(128, 64, "%67, %68, %69, %70")
GRAPHC_DEFINE_PANEL_PRODUCTS(256, 128, "%131, %132, %133, %134")

// What makes these values comes before the next volatile instruction, and what uses them comes
// after the last.
template <int Count>
__device__ inline void pin(unsigned (&registers)[Count]) {
#pragma unroll
  for (unsigned& each : registers) asm volatile("" : "+r"(each)::"memory");
}

// A team's Groups lie side by side, so that no weight is widened twice. Each has all the rows.
template <typename Shape, typename Problem>
class PanelWarpgroups {
  using Index = typename Problem::Index;
  using Half = typename Problem::Element;
  using Weights = typename Problem::Weights;
  using Stage = PanelStage<Weights, Shape::kColumns>;
  static constexpr int kPanels = Stage::kPanels / (4 * Shape::kGroups);  // of a warp

 public:
  using Tile = WarpgroupMemory<Shape, Stage::kBytes, 32, kPanels * kPanelColumns>;
  using Sums = PanelProduct<Half, Shape::kRows>[kPanels];
  static constexpr int kDepth = kUnitDepth;
  static constexpr bool kReadsBByEngine = false;

  __device__ static void gather_b(const Problem& problem, const TileOrigin<Index>& origin, Index k,
                                  unsigned to) {
    const typename Weights::template Finder<Shape::kColumns, Problem> finder(problem, origin.batch,
                                                                             origin.column);
    Stage::template fill<kWarpgroupThreads>(finder, k / kUnitDepth, to, true);
  }

  __device__ explicit PanelWarpgroups(unsigned warp)
      : first_panel_(warp % (4 * Shape::kGroups) * kPanels), patch_(Tile::patch(warp)) {}

  __device__ Sums& sums() { return products_; }

  // Each half of a step is a group of products with registers of its own. When this starts, only
  // the second half of the step before is under way.
  __device__ void start_multiplying(unsigned stage, bool is_first) {
    const unsigned long long rows = describe_lines(stage);
    Unit<Weights> units[kPanels];
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      units[i] = Stage::read(stage + Tile::kBInStage, first_panel_ + i);
    }
#pragma unroll
    for (int first = 0; first < 4; first += 2) {
      if (first > 0) wait_for_products<1>();
      // What the other half needs of a granule is dropped.
      Fragment weights[kPanels][4];
#pragma unroll
      for (int i = 0; i < kPanels; ++i) {
#pragma unroll
        for (auto& words : units[i].words) pin(words.lanes);
#pragma unroll
        for (int granule = 0; granule < Weights::kGranules; ++granule) {
          units[i].template widen_granule<Half, Weights::kScaled>(
              granule, weights[i] + granule * Weights::kGranuleDepth / 16);
        }
        pin(weights[i][first].quadrants);
        pin(weights[i][first + 1].quadrants);
      }
      open_products();
#pragma unroll
      for (int i = 0; i < 2 * kPanels; ++i) {
        const int chunk = first + i / kPanels;
        products_[i % kPanels].start(weights[i % kPanels][chunk], rows + 2 * chunk,
                                     chunk > 0 || !is_first);
      }
      commit_products();
    }
  }

  __device__ void finish(const Problem& problem, const TileOrigin<Index>& origin) const {
    using Patch = typename Tile::Patch;
    constexpr int kEights = Tile::kPatchRows / 8;
    const unsigned corner = Patch::offset(sum_row(), Unit<Weights>::first_column());
    const auto write = [&](int patch) {
#pragma unroll
      for (int i = 0; i < 2 * kPanels * kEights; ++i) {
        const int panel = i / 2 / kEights, eight = i / 2 % kEights;
        const unsigned step = Patch::offset(8 * eight + i % 2, panel * kPanelColumns);
        store_panel_sums(patch_ + advance(corner, step),
                         products_[panel].sums + 4 * (patch * kEights + eight), i % 2);
      }
    };
    finish_patches<Tile, Shape::kRows / Tile::kPatchRows>(problem, patch_, write, [&](int patch) {
      return TileOrigin<Index>{origin.batch, origin.row + patch * Tile::kPatchRows,
                               origin.column + Index(first_panel_) * kPanelColumns};
    });
  }

 private:
  unsigned first_panel_;
  unsigned patch_;
  Sums products_;
};

template <typename Shape, typename Problem, typename MapA>
__device__ inline void matmul_panel_warpgroups(const Problem& problem, unsigned tiles,
                                               const MapA& a_map, Gathered panels) {
  run_warpgroups<PanelWarpgroups<Shape, Problem>>(problem, tiles, a_map, panels);
}

}  // namespace graphc
