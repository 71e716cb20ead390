#include "codegen/cuda/warpgroup_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace graphc {
namespace {

constexpr int kLineBytes = 128;

// Of one multiprocessor.
constexpr double kPortBytesPerClock = 64;
constexpr double kCacheBytesPerClock = 44;  // its share of the L2 cache, when all of them read
constexpr double kInstructionsPerClockOfGroup = 1.6;
constexpr double kInstructionsOfPatches = 4;  // for each result

// In clocks.
constexpr double kStart = 2000;
constexpr double kLoad = 900;
constexpr double kTileChange = 300;
constexpr double kGatherClocksPerLine = 3;

constexpr WarpgroupPlan kLargeTiles[] = {
    {128, 256, 2, 1}, {128, 192, 2, 1}, {128, 128, 2, 1}, {128, 128, 1, 2}, {128, 128, 2, 2},
    {128, 96, 1, 2},  {128, 64, 2, 2},  {128, 64, 2, 1},  {128, 64, 1, 2},  {64, 128, 1, 1}};
constexpr WarpgroupPlan kSmallTiles[] = {{64, 64}, {64, 32}, {64, 16}};

WarpgroupPlan with_stages_in(int bytes, WarpgroupPlan plan) {
  constexpr int kMostStages = 10;
  plan.stages = kMostStages;
  while (plan.shared_bytes() > bytes) --plan.stages;
  return plan;
}

double value_of(Size size) {
  return static_cast<double>(size.value());
}

}  // namespace

int WarpgroupPlan::shared_bytes() const {
  const int patch_columns = columns % 64 == 0 ? 64 : std::min(columns, 32);
  const int patches = 4 * groups * teams * 16 * patch_columns * int{sizeof(float)};
  return stages * (rows + columns) * kLineBytes + patches + 8 * (2 * stages + teams);
}

Size WarpgroupPlan::tiles(const MatmulShape& shape) const {
  return shape.batch * ceil_div(shape.rows, rows) * ceil_div(shape.columns, columns);
}

std::vector<WarpgroupPlan> warpgroup_plans(const MatmulShape& shape, const Target& gpu) {
  if (!gpu.has(Feature::kWarpgroupProducts) || !shape.suits_warpgroups) return {};
  std::vector<WarpgroupPlan> plans;
  for (const WarpgroupPlan& plan : kLargeTiles) {
    // Threads that gather take registers from those that multiply.
    const bool gathers = !shape.a_is_matrix || !shape.b_is_matrix;
    if (gathers && plan.groups * plan.teams > 2) continue;
    plans.push_back(with_stages_in(gpu.block_shared_bytes(), plan));
  }
  for (const WarpgroupPlan& plan : kSmallTiles) {
    // The next kernel's block fits beside this one, and can start early.
    plans.push_back(with_stages_in(gpu.block_shared_bytes() - gpu.shared_bytes / 2, plan));
  }
  return plans;
}

Schedule schedule_of(const WarpgroupPlan& plan, const MatmulShape& shape) {
  Schedule schedule;
  schedule.name = fmt::format("matmul {}x{}x{}, {} stages, {}{} warpgroup{}", plan.rows,
                              plan.columns, WarpgroupPlan::kDepth, plan.stages,
                              plan.teams > 1 ? fmt::format("{} teams of ", plan.teams) : "",
                              plan.groups, plan.groups > 1 ? "s" : "");
  schedule.header = "graphc/matmul_warpgroups.cuh";
  schedule.function = fmt::format("matmul_warpgroups<WarpgroupTile<{}, {}, {}, {}, {}>>", plan.rows,
                                  plan.columns, plan.stages, plan.groups, plan.teams);
  schedule.tiles = plan.tiles(shape);
  schedule.threads = 128 * (1 + plan.groups * plan.teams);
  schedule.shared_bytes = plan.shared_bytes();
  schedule.tensor_cores = true;
  schedule.needs = {Feature::kWarpgroupProducts};
  schedule.warpgroups = {plan.rows, plan.columns};
  return schedule;
}

double estimated_clocks(const WarpgroupPlan& plan, const MatmulShape& shape, const Target& gpu) {
  const double tiles = value_of(plan.tiles(shape));
  const double each = std::ceil(tiles / gpu.multiprocessors);
  const double rows = std::min<double>(plan.rows, value_of(shape.rows));
  const double columns = std::min<double>(plan.columns, value_of(shape.columns));

  // Narrow products wait for their operands in shared memory.
  const double products = plan.rows / 64.0 * std::max(2.0 * plan.columns, 64.0 + plan.columns);
  const double rate =
      std::min(kPortBytesPerClock, kCacheBytesPerClock * gpu.multiprocessors * each / tiles);
  const double loading = (rows + columns) * kLineBytes / rate;
  const double gathering = kGatherClocksPerLine * ((shape.a_is_matrix ? 0 : plan.rows) +
                                                   (shape.b_is_matrix ? 0 : plan.columns));
  const double step = std::max({products, loading, gathering, kLoad / plan.stages});
  const double loop = value_of(ceil_div(shape.depth, WarpgroupPlan::kDepth)) * step;

  const double instructions =
      plan.rows * plan.columns / 32.0 * (kInstructionsOfPatches + shape.epilogue_instructions);
  const double epilogue = kTileChange + instructions / (kInstructionsPerClockOfGroup * plan.groups);
  const double tile = std::max(loop, (loop + epilogue) / plan.teams);
  return kStart + loop + epilogue + (each - 1) * tile;
}

}  // namespace graphc
