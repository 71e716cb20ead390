#include "codegen/cuda/matmul_schedule.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <utility>
#include <variant>

#include "codegen/cuda/matmul_plan.h"
#include "codegen/cuda/panel_plans.h"
#include "codegen/cuda/warpgroup_plan.h"
#include "core/support/error.h"

namespace graphc {
namespace {

struct Tile {
  int rows;
  int columns;
  int depth_bytes;  // the most; a shallow problem gets less
  int warps_down;
  int warps_across;
  int slices;
};

// Every block has four warps.
constexpr Tile kTensorCoreTiles[] = {
    {128, 128, 64, 2, 2, 1}, {128, 64, 64, 2, 2, 1}, {64, 128, 64, 2, 2, 1}, {128, 32, 64, 4, 1, 1},
    {32, 128, 64, 1, 4, 1},  {64, 64, 128, 2, 2, 1}, {64, 32, 128, 2, 1, 2}, {32, 64, 128, 1, 2, 2},
    {32, 32, 256, 1, 1, 4},  {32, 32, 64, 2, 2, 1},  {128, 16, 64, 4, 1, 1}, {16, 128, 64, 1, 4, 1},
    {16, 64, 128, 1, 2, 2},  {16, 32, 256, 1, 1, 4}, {32, 16, 256, 1, 1, 4},
};

constexpr Tile kFmaTiles[] = {
    {128, 64, 64, 4, 1, 1}, {64, 128, 64, 2, 2, 1}, {64, 64, 128, 2, 1, 2}, {64, 64, 64, 2, 2, 1},
    {32, 64, 128, 1, 1, 4}, {128, 32, 64, 4, 1, 1}, {32, 32, 256, 1, 1, 4}, {32, 32, 64, 2, 1, 2},
    {16, 32, 256, 1, 1, 4}, {8, 32, 256, 1, 1, 4},  {4, 32, 256, 1, 1, 4},  {4, 128, 128, 1, 4, 1},
    {64, 16, 128, 2, 1, 2}, {128, 8, 64, 4, 1, 1},  {32, 8, 256, 1, 1, 4},
};

constexpr int64_t kFewestStreamedWeights = 1 << 16;
constexpr int kMostStreamedVectors = 24;  // in one thread's registers
constexpr int kMostSplitResults = 64 * 64;
// With more results than this, the best tile no longer changes.
constexpr double kSaturatingResults = 1 << 24;

void add_with_splits(MatmulPlan plan, const MatmulShape& shape, const Target& gpu,
                     std::vector<MatmulPlan>& plans) {
  plans.push_back(plan);
  // Panels are widened once for each tile of rows, so a larger tile that splits can do better.
  if (!shape.may_split || plan.rows * plan.columns > (shape.panels ? 2 : 1) * kMostSplitResults)
    return;
  const Size tiles = plan.tiles(shape);
  const Size useful = plan.useful_parts(shape);
  for (const int most_blocks : {gpu.multiprocessors, 2 * gpu.multiprocessors}) {
    const int64_t most =
        std::min(useful.range().max, most_blocks / std::max<int64_t>(tiles.range().min, 1));
    for (int parts = 2; parts <= 32 && parts / 2 < most; parts *= 2) {
      plan.splitting = {parts, most_blocks};
      plans.push_back(plan);
    }
  }
}

void add_tiled_plans(const MatmulShape& shape, const Target& gpu, std::vector<MatmulPlan>& plans) {
  const bool tensor_cores = shape.dtype != DType::kF32 || shape.tf32;
  const int element_bytes = byte_width(shape.dtype);
  // A computed operand is only ever one step ahead.
  const int most_stages = tensor_cores && shape.in_memory ? 5 : 3;
  // Two blocks should fit a multiprocessor, so that one multiplies while the other waits.
  const int pipeline_bytes = std::min(gpu.shared_bytes / 2 - 1024, kMostSharedBytes);
  for (const Tile& tile : tensor_cores ? std::span<const Tile>(kTensorCoreTiles) : kFmaTiles) {
    // Such thin tiles reuse too little to be worth the blocks that they add.
    if (tile.rows < 16 && shape.rows.range().min > tile.rows) continue;
    if (tile.columns < 32 && shape.columns.range().min > tile.columns) continue;
    // 8-bit floats need further registers, for their wide forms or for short sums.
    if (shape.byte_floats && tile.rows * tile.columns > 64 * 128) continue;
    const int least_bytes = std::max(32, (tensor_cores ? 32 : 16) * tile.slices);
    for (int bytes = tile.depth_bytes; bytes >= least_bytes; bytes /= 2) {
      MatmulPlan plan{tile.rows,       tile.columns,      bytes / element_bytes,
                      tile.warps_down, tile.warps_across, tile.slices};
      // The block copies a line at once.
      if (plan.depth > 32 * plan.warps() * shape.narrowest_vector) continue;
      const int fitting = pipeline_bytes / ((tile.rows + tile.columns) * bytes);
      // With one stage more than there are steps, all of them load at once.
      const int64_t steps = ceil_div(shape.depth, plan.depth).range().max;
      const int64_t ahead = std::min(fitting, most_stages) - 1;
      plan.stages = 1 + static_cast<int>(std::clamp<int64_t>(steps, 1, ahead));
      if (bytes == tile.depth_bytes) {
        add_with_splits(plan, shape, gpu, plans);
      } else {
        plans.push_back(plan);
      }
    }
  }
}

void add_few_rows_plans(const MatmulShape& shape, const Target& gpu,
                        std::vector<MatmulPlan>& plans) {
  const int vectors_in_run = shape.b_run * byte_width(shape.dtype) / kVectorBytes;
  if (vectors_in_run == 0 || (shape.columns * shape.depth).range().max < kFewestStreamedWeights) {
    return;
  }
  const bool tensor_cores = shape.dtype != DType::kF32;
  for (const int rows : tensor_cores ? std::vector{8} : std::vector{1, 2, 4}) {
    if (shape.rows.range().min > rows) continue;
    for (const int columns : {32, 16, 8}) {
      const int runs = columns / 8 + (tensor_cores ? 1 : rows);
      for (const int warps : {4, 8}) {
        for (const int loads : {1, 2, 3, 4, 6}) {
          if (loads * runs * vectors_in_run > kMostStreamedVectors) break;
          const int depth = loads * warps * 4 * shape.b_run;
          add_with_splits({.rows = rows, .columns = columns, .depth = depth, .slices = warps},
                          shape, gpu, plans);
          if (depth >= shape.depth.range().max) break;
        }
      }
    }
  }
}

using Plan = std::variant<MatmulPlan, WarpgroupPlan>;

std::vector<Plan> all_plans(const MatmulShape& shape, const Target& gpu) {
  GRAPHC_CHECK(shape.dtype == DType::kF32 || is_half(shape.dtype) || byte_width(shape.dtype) == 1,
               "no matmul template takes {}", to_string(shape.dtype));
  std::vector<MatmulPlan> plans;
  if (shape.panels) {
    for (const MatmulPlan& plan : panel_plans(shape, gpu)) add_with_splits(plan, shape, gpu, plans);
  } else {
    add_tiled_plans(shape, gpu, plans);
    add_few_rows_plans(shape, gpu, plans);
  }
  std::vector<Plan> all(plans.begin(), plans.end());
  for (const WarpgroupPlan& plan : warpgroup_plans(shape, gpu)) all.emplace_back(plan);
  return all;
}

Schedule schedule_of(const MatmulPlan& plan, const MatmulShape& shape) {
  Schedule schedule;
  schedule.tensor_cores = plan.uses_tensor_cores(shape);
  schedule.streams_b = plan.is_few_rows();
  schedule.name = fmt::format("matmul {}x{}x{}", plan.rows, plan.columns, plan.depth);
  std::string function;
  std::string tile;
  if (plan.is_few_rows()) {
    schedule.name += fmt::format(", few rows, {} warps", plan.slices);
    function = shape.panels ? "matmul_panels_few_rows" : "matmul_few_rows";
    tile = fmt::format("FewRowsTile<{}, {}, {}, {}>", plan.rows, plan.columns, plan.slices,
                       plan.depth / (plan.slices * 4 * shape.b_run));
  } else {
    const bool sliced = plan.slices > 1;
    schedule.name += fmt::format(", {} stages{}", plan.stages,
                                 sliced ? fmt::format(", {} slices", plan.slices) : "");
    function = shape.panels            ? "matmul_panels"
               : schedule.tensor_cores ? "matmul_tensor_core"
                                       : "matmul_fma";
    tile = fmt::format("Tile<{}, {}, {}, {}, {}, {}{}>", plan.rows, plan.columns, plan.depth,
                       plan.warps_down, plan.warps_across, plan.stages,
                       sliced ? fmt::format(", {}", plan.slices) : "");
  }
  schedule.header = fmt::format("graphc/{}.cuh", shape.panels ? "matmul_panels" : function);
  schedule.function = shape.panels ? fmt::format("{}<{}, {}>", function, tile, shape.pieces())
                                   : fmt::format("{}<{}>", function, tile);
  schedule.tiles = plan.tiles(shape);
  schedule.tile_rows = plan.rows;
  schedule.tile_columns = plan.columns;
  schedule.threads = 32 * plan.warps();
  schedule.shared_bytes = plan.shared_bytes(shape);
  plan.splitting.apply(schedule, plan.useful_parts(shape), plan.result_bytes());
  return schedule;
}

Schedule schedule_for(const Plan& plan, const MatmulShape& shape, const Target& gpu) {
  Schedule schedule = std::visit([&](const auto& each) { return schedule_of(each, shape); }, plan);
  // The same template widens 8-bit floats, where it is not built for tensor cores that take them.
  if (shape.byte_floats && gpu.has(Feature::kFp8TensorCores)) {
    schedule.needs = schedule.needs | Features{Feature::kFp8TensorCores};
  }
  return schedule;
}

double clocks_for(const Plan& plan, const MatmulShape& shape, const Target& gpu) {
  return std::visit([&](const auto& each) { return estimated_clocks(each, shape, gpu); }, plan);
}

MatmulShape at_sizes(MatmulShape shape, const SizeBindings& sizes) {
  for (Size* size : {&shape.batch, &shape.rows, &shape.columns, &shape.depth}) {
    *size = std::max<int64_t>(size->evaluate(sizes), 1);
  }
  return shape;
}

// What the conditions test: the part of the result's size that varies.
Size ladder_key(const MatmulShape& shape) {
  Size key = 1;
  for (const Size size : {shape.batch, shape.rows, shape.columns}) {
    if (!size.is_constant()) key *= size;
  }
  return key.is_constant() ? shape.depth : key;
}

struct Survey {
  std::vector<Plan> plans;
  std::vector<int64_t> keys;  // of each sample
  std::vector<Ladder> ladders;
};

Survey survey(const MatmulShape& shape, const Target& gpu) {
  const auto saturates = [&](const SizeBindings& sizes) {
    const MatmulShape fixed = at_sizes(shape, sizes);
    double results = 1;
    for (const Size size : {fixed.batch, fixed.rows, fixed.columns}) {
      results *= static_cast<double>(size.value());
    }
    return std::max(results, static_cast<double>(fixed.depth.value())) >= kSaturatingResults;
  };
  const Size key = ladder_key(shape);
  std::vector<Plan> plans = all_plans(shape, gpu);
  std::vector<int64_t> keys;
  std::vector<std::vector<double>> costs(plans.size());
  for (const SizeBindings& sizes : growing_sizes({{key, shape.depth}}, saturates)) {
    if (!keys.empty() && key.evaluate(sizes) <= keys.back()) continue;
    keys.push_back(key.evaluate(sizes));
    const MatmulShape fixed = at_sizes(shape, sizes);
    for (size_t plan = 0; plan < plans.size(); ++plan) {
      costs[plan].push_back(clocks_for(plans[plan], fixed, gpu));
    }
  }
  return {std::move(plans), std::move(keys), best_ladders(costs)};
}

}  // namespace

std::vector<double> matmul_variant_gains(const MatmulShape& shape, const Target& gpu) {
  const std::vector<Ladder> ladders = survey(shape, gpu).ladders;
  std::vector<double> gains;
  for (size_t rungs = 1; rungs < ladders.size(); ++rungs) gains.push_back(ladders[rungs].gain);
  return gains;
}

std::vector<Schedule> choose_matmul_schedules(const MatmulShape& shape, const Target& gpu,
                                              double least_gain) {
  auto [plans, keys, ladders] = survey(shape, gpu);
  while (ladders.back().gain <= least_gain) ladders.pop_back();
  std::vector<Schedule> schedules;
  for (const Rung& rung : ladders.back().rungs) {
    Schedule& schedule = schedules.emplace_back(schedule_for(plans[rung.candidate], shape, gpu));
    if (rung.last_sample + 1 < keys.size()) {
      schedule.condition = is_less_equal(ladder_key(shape), keys[rung.last_sample]);
    }
  }
  return schedules;
}

std::vector<Schedule> all_matmul_schedules(const MatmulShape& shape, const Target& gpu) {
  std::vector<Schedule> schedules;
  std::set<std::string> names;
  for (const Plan& plan : all_plans(shape, gpu)) {
    Schedule schedule = schedule_for(plan, shape, gpu);
    if (names.insert(schedule.name).second) schedules.push_back(std::move(schedule));
  }
  return schedules;
}

std::vector<Schedule> rank_matmul_schedules(const MatmulShape& shape, const Target& gpu,
                                            const SizeBindings& sizes) {
  const MatmulShape fixed = at_sizes(shape, sizes);
  std::vector<std::pair<double, Plan>> ranked;
  for (const Plan& plan : all_plans(shape, gpu)) {
    const double clocks = clocks_for(plan, fixed, gpu);
    if (std::isfinite(clocks)) ranked.emplace_back(clocks, plan);
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::vector<Schedule> schedules;
  std::set<std::pair<std::string, int64_t>> launches;
  for (const auto& [clocks, plan] : ranked) {
    Schedule schedule = schedule_for(plan, shape, gpu);
    if (launches.emplace(schedule.function, schedule.parts.evaluate(sizes)).second) {
      schedules.push_back(std::move(schedule));
    }
  }
  return schedules;
}

}  // namespace graphc
