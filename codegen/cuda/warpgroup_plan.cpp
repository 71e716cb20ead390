#include "codegen/cuda/warpgroup_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "codegen/cuda/matmul_plan.h"

namespace graphc {
namespace {

constexpr int kLineBytes = 128;

// Of one multiprocessor.
constexpr double kCopiedBytesPerClock = 44;  // its share of the L2 cache, when all of them read
constexpr double kInstructionsPerClockOfGroup = 1.6;
constexpr double kInstructionsOfPatches = 4;  // for each result

constexpr double kInstructionsOfPanelStep = 55;  // for each warp, beside widening

// In clocks.
constexpr double kStart = 2000;
constexpr double kCopy = 900;
constexpr double kTileChange = 300;
constexpr double kGatherClocksPerLine = 3;
constexpr double kRoundingClocksPerLine = 8;  // which waits for its loads

constexpr WarpgroupPlan kLargeTiles[] = {
    {128, 256, 2, 1}, {128, 192, 2, 1}, {128, 128, 2, 1}, {128, 128, 1, 2}, {128, 128, 2, 2},
    {128, 96, 1, 2},  {128, 64, 2, 2},  {128, 64, 2, 1},  {128, 64, 1, 2},  {64, 128, 1, 1}};
constexpr WarpgroupPlan kSmallTiles[] = {{64, 64}, {64, 32}, {64, 16}};
// Here the groups lie side by side. With fewer rows than these, widening would take longer than
// multiplying, and blocks that share a tile's depth do better.
constexpr WarpgroupPlan kPanelTiles[] = {
    {256, 128, 2, 1}, {128, 256, 2, 1}, {128, 128, 2, 1}, {128, 64, 1, 2}};

// Of one step.
int depth_of(const MatmulShape& shape) {
  return kLineBytes / byte_width(shape.dtype);
}

bool has_registers_for(const WarpgroupPlan& plan, const MatmulShape& shape) {
  const int multipliers = plan.groups * plan.teams;
  // Each step's products of 8-bit floats are held beside the sums.
  if (shape.byte_floats && (multipliers > 2 || plan.rows / plan.groups * plan.columns > 64 * 128)) {
    return false;
  }
  // Threads that gather take registers from those that multiply.
  return multipliers <= 2 || (shape.a_is_matrix && shape.b_is_matrix);
}

WarpgroupPlan with_stages_in(int bytes, WarpgroupPlan plan, const MatmulShape& shape) {
  constexpr int kMostStages = 10;
  plan.stages = kMostStages;
  while (plan.shared_bytes(shape) > bytes) --plan.stages;
  return plan;
}

}  // namespace

int WarpgroupPlan::shared_bytes(const MatmulShape& shape) const {
  const int patch = shape.panels ? 32 * columns / (4 * groups)
                                 : 16 * (columns % 64 == 0 ? 64 : std::min(columns, 32));
  const int patches = 4 * groups * teams * patch * int{sizeof(float)};
  const int b = shape.panels ? shape.panels->stage_bytes(columns, 1024) : columns * kLineBytes;
  return stages * (rows * kLineBytes + b) + patches + 8 * (2 * stages + teams);
}

Size WarpgroupPlan::tiles(const MatmulShape& shape) const {
  return shape.batch * ceil_div(shape.rows, rows) * ceil_div(shape.columns, columns);
}

std::vector<WarpgroupPlan> warpgroup_plans(const MatmulShape& shape, const Target& gpu) {
  if (!gpu.has(Feature::kWarpgroupProducts) || !shape.suits_warpgroups) return {};
  std::vector<WarpgroupPlan> plans;
  const auto add = [&](std::span<const WarpgroupPlan> tiles, int bytes) {
    for (const WarpgroupPlan& plan : tiles) {
      if (shape.b_along_columns && plan.columns % 64 != 0) continue;
      if (has_registers_for(plan, shape)) plans.push_back(with_stages_in(bytes, plan, shape));
    }
  };
  if (shape.panels) {
    add(kPanelTiles, gpu.block_shared_bytes());
    return plans;
  }
  add(kLargeTiles, gpu.block_shared_bytes());
  // The next kernel's block fits beside this one, and can start early.
  add(kSmallTiles, gpu.block_shared_bytes() - gpu.shared_bytes / 2);
  return plans;
}

Schedule schedule_of(const WarpgroupPlan& plan, const MatmulShape& shape) {
  Schedule schedule;
  schedule.name = fmt::format("matmul {}x{}x{}, {} stages, {}{} warpgroup{}", plan.rows,
                              plan.columns, depth_of(shape), plan.stages,
                              plan.teams > 1 ? fmt::format("{} teams of ", plan.teams) : "",
                              plan.groups, plan.groups > 1 ? "s" : "");
  schedule.header = shape.panels           ? "graphc/warpgroup_panels.cuh"
                    : is_half(shape.dtype) ? "graphc/matmul_warpgroups.cuh"
                                           : "graphc/warpgroup_bytes.cuh";
  schedule.function = fmt::format("{}<WarpgroupTile<{}, {}, {}, {}, {}>>",
                                  shape.panels ? "matmul_panel_warpgroups" : "matmul_warpgroups",
                                  plan.rows, plan.columns, plan.stages, plan.groups, plan.teams);
  schedule.tiles = plan.tiles(shape);
  schedule.threads = 128 * (1 + plan.groups * plan.teams);
  schedule.shared_bytes = plan.shared_bytes(shape);
  schedule.tensor_cores = true;
  schedule.needs = {Feature::kWarpgroupProducts};
  schedule.warpgroups = {plan.rows, plan.columns};
  return schedule;
}

double estimated_clocks(const WarpgroupPlan& plan, const MatmulShape& shape, const Target& gpu) {
  // So narrow a product waits for its rows to come from memory, which wider sums do not hasten.
  if (plan.columns >= 4 * std::max(value_of(shape.columns), 8.0)) {
    return std::numeric_limits<double>::infinity();
  }
  const double tiles = value_of(plan.tiles(shape));
  const double each = std::ceil(tiles / gpu.multiprocessors);
  const double rows = std::min<double>(plan.rows, value_of(shape.rows));
  const double columns = std::min<double>(plan.columns, value_of(shape.columns));

  // Narrow products wait for their operands in shared memory.
  double products = plan.rows / 64.0 * std::max(2.0 * plan.columns, 64.0 + plan.columns);
  double column_bytes = kLineBytes;
  int gathered_lines = shape.b_is_matrix ? 0 : plan.columns;
  if (shape.panels) {
    const double issue = PanelFormat::issue_clocks(
        plan.columns * PanelFormat::kUnitDepth, kInstructionsOfPanelStep * 4 * (plan.groups + 1));
    products = overlapped(plan.columns / 64.0 * 2 * plan.rows, issue, 0.5 / plan.groups);
    column_bytes = PanelFormat::kUnitDepth * shape.panels->bytes_per_weight();
    gathered_lines = shape.panels->stage_bytes(plan.columns, kLineBytes) / kLineBytes;
  }
  // A group waits for its products of 8-bit floats, and then adds them up.
  if (shape.byte_floats) products *= plan.groups > 1 ? 1.1 : 1.5;
  const double rate =
      std::min(kPortBytesPerClock, kCopiedBytesPerClock * gpu.multiprocessors * each / tiles);
  const double loading = (rows * kLineBytes + columns * column_bytes) / rate;
  const auto for_line = [](bool rounds) {
    return rounds ? kRoundingClocksPerLine : kGatherClocksPerLine;
  };
  const double gathering = for_line(shape.rounds_a) * (shape.a_is_matrix ? 0 : plan.rows) +
                           for_line(shape.rounds_b) * gathered_lines;
  const double step = std::max({products, loading, gathering, kCopy / plan.stages});
  const double loop = value_of(ceil_div(shape.depth, depth_of(shape))) * step;

  const double instructions =
      plan.rows * plan.columns / 32.0 * (kInstructionsOfPatches + shape.epilogue_instructions);
  const double epilogue = kTileChange + instructions / (kInstructionsPerClockOfGroup * plan.groups);
  const double tile = std::max(loop, (loop + epilogue) / plan.teams);
  return kStart + overlapped(loop + (each - 1) * tile, clocks_to_read_b(shape, gpu), 0.5) +
         epilogue;
}

}  // namespace graphc
