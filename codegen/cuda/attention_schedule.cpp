#include "codegen/cuda/attention_schedule.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/support/error.h"

namespace graphc {
namespace {

// The parameters of the templates' AttentionTile.
struct AttentionTile {
  int rows;
  int keys;  // the most; long heads and short sequences get fewer
  int warps_down;
  int slices;
  bool in_warpgroups = false;
};

// Tallest first. A thread has at most 32 scores, since each is a copy of the Problem's score().
constexpr AttentionTile kTensorCoreAttentionTiles[] = {
    {128, 32, 4, 1}, {64, 64, 4, 1}, {32, 64, 2, 2}, {16, 64, 1, 4}};
constexpr AttentionTile kTallWarpgroupTile = {128, 64, 8, 1, true};
constexpr AttentionTile kWarpgroupTile = {64, 64, 4, 1, true};
constexpr AttentionTile kFmaAttentionTiles[] = {
    {64, 32, 4, 1}, {32, 64, 2, 2}, {16, 64, 1, 4}, {4, 64, 1, 4}};

// Where the number of queries varies, these heights serve many and few of them.
constexpr int kPrefillRows = 64;
constexpr int kDecodeRows = 16;
// As in templates/attention_tile.cuh.
constexpr int kFewestKeysInPart = 128;
constexpr int kMostParts = 64;
constexpr int kMaxStagesBytes = 64 * 1024;
constexpr int kMaxQueriesBytes = 32 * 1024;
// A warp of 32 rows has registers for no longer heads.
constexpr int kMaxValueDepthOfTallWarps = 64;
// Beyond this, the results leave a warp registers for the scores of 16 keys.
constexpr int kLongValueDepth = 128;

// The padding and the layout follow AttentionMemory in templates/attention_tile.cuh.
class SharedMemory {
 public:
  explicit SharedMemory(const AttentionShape& shape)
      : element_bytes_(byte_width(shape.dtype)),
        key_line_(padded(shape.depth)),
        value_line_(padded(shape.value_depth)) {}

  int queries_bytes(const AttentionTile& tile) const {
    return tile.rows * key_line_ * element_bytes_;
  }
  int stages_bytes(const AttentionTile& tile) const {
    return 2 * tile.keys * (key_line_ + value_line_) * element_bytes_;
  }
  int total_bytes(const AttentionTile& tile) const {
    const int bytes_per_column = tile.slices * tile.rows * int{sizeof(float)};
    const int totals = 2 * bytes_per_column;
    const int barrier = tile.in_warpgroups ? 8 : 0;
    return std::max(queries_bytes(tile) + stages_bytes(tile), value_line_ * bytes_per_column) +
           totals + barrier;
  }
  // As AttentionPart in templates/attention_pipeline.cuh.
  int part_bytes(const AttentionTile& tile) const {
    return tile.rows * (value_line_ + 2) * int{sizeof(float)};
  }

 private:
  int padded(int depth) const {
    return std::max(static_cast<int>(std::bit_ceil<unsigned>(depth)), 32 / element_bytes_);
  }

  int element_bytes_;
  int key_line_;
  int value_line_;
};

// The tiles that suit the head size and the longest keys, tallest first.
std::vector<AttentionTile> fitting_tiles(const AttentionShape& shape) {
  GRAPHC_CHECK(shape.dtype == DType::kF32 || is_half(shape.dtype), "no attention template takes {}",
               to_string(shape.dtype));
  for (const int depth : {shape.depth, shape.value_depth}) {
    GRAPHC_CHECK(depth >= 1 && depth <= kMaxAttentionDepth,
                 "no attention template takes a head size of {}", depth);
  }
  const SharedMemory memory(shape);
  const int fewest_warp_keys = is_half(shape.dtype) ? 16 : 8;
  const int64_t keys = shape.keys.range().max;
  std::vector<AttentionTile> tiles;
  for (AttentionTile tile : is_half(shape.dtype) ? std::span(kTensorCoreAttentionTiles)
                                                 : std::span(kFmaAttentionTiles)) {
    if (memory.queries_bytes(tile) > kMaxQueriesBytes) continue;
    if (tile.rows / tile.warps_down > 16 && shape.value_depth > kMaxValueDepthOfTallWarps) continue;
    if (shape.value_depth > kLongValueDepth) tile.keys = std::min(tile.keys, 16 * tile.slices);
    while (tile.keys > tile.slices * fewest_warp_keys && tile.keys / 2 >= keys) tile.keys /= 2;
    while (memory.stages_bytes(tile) > kMaxStagesBytes) tile.keys /= 2;
    tile.slices = std::min(tile.slices, tile.keys / fewest_warp_keys);
    tiles.push_back(tile);
  }
  return tiles;
}

Size count_tiles(const AttentionShape& shape, const AttentionTile& tile) {
  return shape.batch * ceil_div(shape.queries, tile.rows);
}

Schedule schedule_of(const AttentionTile& tile, const AttentionShape& shape,
                     Splitting splitting = {}) {
  const SharedMemory memory(shape);
  const char* name = tile.in_warpgroups     ? "attention_warpgroups"
                     : is_half(shape.dtype) ? "attention_tensor_core"
                                            : "attention_fma";
  Schedule schedule;
  schedule.name = fmt::format("attention {}x{}{}", tile.rows, tile.keys,
                              tile.slices > 1 ? fmt::format(", {} slices", tile.slices) : "");
  if (tile.in_warpgroups) {
    schedule.name += ", warpgroups";
    schedule.needs = {Feature::kWarpgroupProducts};
    schedule.keys_in_box = tile.keys;
  }
  schedule.header = fmt::format("graphc/{}.cuh", name);
  schedule.function = fmt::format("{}<AttentionTile<{}, {}, {}, {}>>", name, tile.rows, tile.keys,
                                  tile.warps_down, tile.slices);
  schedule.tiles = count_tiles(shape, tile);
  schedule.threads = 32 * tile.warps_down * tile.slices;
  schedule.shared_bytes = memory.total_bytes(tile);
  schedule.tensor_cores = is_half(shape.dtype);
  splitting.apply(schedule, floor_div(shape.keys, kFewestKeysInPart), memory.part_bytes(tile));
  return schedule;
}

Splitting split_keys(const Target& gpu) {
  return {kMostParts, 2 * gpu.multiprocessors};
}

// Tall tiles read the keys fewer times. This holds where the queries fill more than half of one,
// and it gives at least `blocks`.
Size is_worthwhile(const AttentionTile& tile, const AttentionShape& shape, int64_t blocks) {
  return is_less(tile.rows / 2, shape.queries) * is_less_equal(blocks, count_tiles(shape, tile));
}

std::vector<Schedule> choose_for_warps(const AttentionShape& shape, const Target& gpu) {
  const std::vector<AttentionTile> tiles = fitting_tiles(shape);
  const auto at_most = [&](int rows) {
    return *std::ranges::find_if(tiles,
                                 [&](const AttentionTile& tile) { return tile.rows <= rows; });
  };
  for (const AttentionTile& tile : tiles) {
    const Size worthwhile = is_worthwhile(tile, shape, gpu.blocks_to_fill());
    if (worthwhile == 1) return {schedule_of(tile, shape)};
    if (worthwhile == 0 || tile.rows > kPrefillRows || tile.rows <= kDecodeRows) continue;
    // With nothing between the two, the tall one takes over earlier.
    Schedule prefill = schedule_of(tile, shape);
    prefill.condition = is_worthwhile(tile, shape, gpu.blocks_to_fill() / 2);
    if (prefill.condition == 1) return {prefill};
    return {prefill, schedule_of(at_most(kDecodeRows), shape, split_keys(gpu))};
  }
  const bool few =
      shape.queries.range().max <= kDecodeRows / 2 || (shape.batch * shape.queries).is_constant();
  const AttentionTile shortest = few ? tiles.back() : at_most(kDecodeRows);
  return {schedule_of(shortest, shape, split_keys(gpu))};
}

// The parts of so tall a tile are large, so there are few.
std::vector<Schedule> warpgroup_schedules(const AttentionShape& shape, const Target& gpu) {
  constexpr int kMostTallParts = 8;
  if (!gpu.has(Feature::kWarpgroupProducts) || !suits_warpgroups(shape)) return {};
  return {schedule_of(kTallWarpgroupTile, shape),
          schedule_of(kWarpgroupTile, shape, {kMostTallParts, gpu.multiprocessors})};
}

}  // namespace

bool suits_warpgroups(const AttentionShape& shape) {
  return is_half(shape.dtype) && shape.depth > 32 && shape.depth <= 128 &&
         (shape.value_depth == 64 || shape.value_depth == 128) &&
         shape.queries.range().max > kWarpgroupTile.rows / 2;
}

std::vector<Schedule> choose_attention_schedules(const AttentionShape& shape, const Target& gpu) {
  std::vector<Schedule> ladder = warpgroup_schedules(shape, gpu);
  if (ladder.empty()) return choose_for_warps(shape, gpu);
  ladder[0].condition = is_worthwhile(kTallWarpgroupTile, shape, gpu.blocks_to_fill());
  ladder[1].condition = is_less(kWarpgroupTile.rows / 2, shape.queries);
  ladder.push_back(choose_for_warps(shape, gpu).back());
  std::erase_if(ladder, [](const Schedule& schedule) { return schedule.condition == 0; });
  ladder.erase(std::ranges::find(ladder, Size(1), &Schedule::condition) + 1, ladder.end());
  return ladder;
}

std::vector<Schedule> all_attention_schedules(const AttentionShape& shape, const Target& gpu) {
  std::vector<Schedule> schedules = warpgroup_schedules(shape, gpu);
  for (const AttentionTile& tile : fitting_tiles(shape)) {
    schedules.push_back(schedule_of(tile, shape));
    if (tile.rows > kPrefillRows) continue;
    Schedule split = schedule_of(tile, shape, split_keys(gpu));
    if (split.parts != 1) schedules.push_back(std::move(split));
  }
  return schedules;
}

}  // namespace graphc
