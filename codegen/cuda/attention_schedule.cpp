#include "codegen/cuda/attention_schedule.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/error.h"

namespace graphc {
namespace {

// The parameters of the templates' AttentionTile.
struct Tile {
  int rows;
  int keys;  // the most; long heads and short sequences get fewer
  int warps_down;
  int slices;
};

// Tallest first. A thread has at most 32 scores, since each is a copy of the Problem's score().
constexpr Tile kTensorCoreTiles[] = {
    {128, 32, 4, 1}, {64, 64, 4, 1}, {32, 64, 2, 2}, {16, 128, 1, 4}};
constexpr Tile kFmaTiles[] = {{64, 32, 4, 1}, {32, 64, 2, 2}, {16, 64, 1, 4}, {4, 128, 1, 4}};

// Fewer blocks than this leave much of an A100 or an H100 idle.
constexpr int64_t kBlocksToFillDevice = 96;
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

  int queries_bytes(const Tile& tile) const { return tile.rows * key_line_ * element_bytes_; }
  int stages_bytes(const Tile& tile) const {
    return 2 * tile.keys * (key_line_ + value_line_) * element_bytes_;
  }
  int total_bytes(const Tile& tile) const {
    const int bytes_per_column = tile.slices * tile.rows * int{sizeof(float)};
    const int totals = tile.slices > 1 ? 2 * bytes_per_column : 0;
    return std::max(queries_bytes(tile) + stages_bytes(tile), value_line_ * bytes_per_column) +
           totals;
  }

 private:
  int padded(int depth) const {
    return std::max(static_cast<int>(std::bit_ceil<unsigned>(depth)), 32 / element_bytes_);
  }

  int element_bytes_;
  int key_line_;
  int value_line_;
};

// Tall tiles read the keys fewer times: the tallest that the queries fill, and that fills the
// device. Failing that, the one with the most blocks.
Tile tile_for_queries(const AttentionShape& shape, const SharedMemory& memory) {
  const auto tiles = is_half(shape.dtype) ? std::span(kTensorCoreTiles) : std::span(kFmaTiles);
  const int64_t batch = typical_value(shape.batch);
  const int64_t queries = typical_value(shape.queries);
  for (const Tile& tile : tiles) {
    if (memory.queries_bytes(tile) > kMaxQueriesBytes) continue;
    if (tile.rows / tile.warps_down > 16 && shape.value_depth > kMaxValueDepthOfTallWarps) continue;
    if (queries <= tile.rows / 2) continue;
    const int64_t tiles_down = (queries - 1) / tile.rows + 1;
    if (batch * tiles_down >= kBlocksToFillDevice) return tile;
  }
  return tiles.back();
}

Tile best_tile(const AttentionShape& shape, const SharedMemory& memory) {
  Tile tile = tile_for_queries(shape, memory);
  if (shape.value_depth > kLongValueDepth) tile.keys = std::min(tile.keys, 16 * tile.slices);
  const int fewest_warp_keys = is_half(shape.dtype) ? 16 : 8;
  const int64_t keys = typical_value(shape.keys);
  while (tile.keys > tile.slices * fewest_warp_keys && tile.keys / 2 >= keys) tile.keys /= 2;
  while (memory.stages_bytes(tile) > kMaxStagesBytes) tile.keys /= 2;
  tile.slices = std::min(tile.slices, tile.keys / fewest_warp_keys);
  return tile;
}

}  // namespace

MatmulSchedule choose_attention_schedule(const AttentionShape& shape) {
  GRAPHC_CHECK(shape.dtype == DType::kF32 || is_half(shape.dtype), "no attention template takes {}",
               to_string(shape.dtype));
  for (const int depth : {shape.depth, shape.value_depth}) {
    GRAPHC_CHECK(depth >= 1 && depth <= kMaxAttentionDepth,
                 "no attention template takes a head size of {}", depth);
  }
  const SharedMemory memory(shape);
  const Tile tile = best_tile(shape, memory);
  const char* name = is_half(shape.dtype) ? "attention_tensor_core" : "attention_fma";

  MatmulSchedule schedule;
  schedule.header = fmt::format("graphc/{}.cuh", name);
  schedule.function = fmt::format("{}<AttentionTile<{}, {}, {}, {}>>", name, tile.rows, tile.keys,
                                  tile.warps_down, tile.slices);
  schedule.description =
      fmt::format("attention {}x{}{}", tile.rows, tile.keys,
                  tile.slices > 1 ? fmt::format(", {} slices", tile.slices) : "");
  schedule.blocks = shape.batch * ceil_div(shape.queries, tile.rows);
  schedule.threads = 32 * tile.warps_down * tile.slices;
  schedule.shared_bytes = memory.total_bytes(tile);
  schedule.tensor_cores = is_half(shape.dtype);
  return schedule;
}

}  // namespace graphc
