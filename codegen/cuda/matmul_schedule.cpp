#include "codegen/cuda/matmul_schedule.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "core/error.h"

namespace graphc {
namespace {

// The parameters of the templates' Tile, but for the stages.
struct Tile {
  int rows;
  int columns;
  int depth_bytes;  // the most; a shallow problem gets less
  int warps_down;
  int warps_across;
  int slices;
};

// Every block has four warps, and at most 64 KiB of shared memory so that several share an SM.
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

// Fewer blocks than this leave much of an A100 or an H100 idle.
constexpr int64_t kBlocksToFillDevice = 96;
constexpr int kPipelineBytes = 64 * 1024;

// Rough rates of one SM, per clock. They only have to rank tiles.
constexpr double kGlobalBytesPerClock = 32;
constexpr double kSharedBytesPerClock = 128;
constexpr double kClocksPerStep = 128;  // a barrier, and the latency that the stages do not hide

int64_t divide_up(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

// A MatmulShape at the sizes that it is tuned for.
struct Workload {
  explicit Workload(const MatmulShape& shape)
      : tensor_cores(shape.dtype != DType::kF32 || shape.tf32),
        element_bytes(byte_width(shape.dtype)),
        batch(std::max<int64_t>(typical_value(shape.batch), 1)),
        rows(std::max<int64_t>(typical_value(shape.rows), 1)),
        columns(std::max<int64_t>(typical_value(shape.columns), 1)),
        depth(std::max<int64_t>(typical_value(shape.depth), 1)) {}

  double blocks(const Tile& tile) const {
    return static_cast<double>(batch) * static_cast<double>(divide_up(rows, tile.rows)) *
           static_cast<double>(divide_up(columns, tile.columns));
  }

  int64_t steps(const Tile& tile) const {
    return divide_up(depth, tile.depth_bytes / element_bytes);
  }

  double clocks_per_block(const Tile& tile) const {
    const double products_per_clock = tensor_cores ? 2048.0 / element_bytes : 64;
    const int results = tile.rows * tile.columns;
    const int lines_read_by_warps = tile.rows * tile.warps_across + tile.columns * tile.warps_down;
    const double step = results / products_per_clock * tile.depth_bytes / element_bytes +
                        (tile.rows + tile.columns) * tile.depth_bytes / kGlobalBytesPerClock +
                        lines_read_by_warps * tile.depth_bytes / kSharedBytesPerClock +
                        kClocksPerStep;
    const double epilogue = 2.0 * tile.slices * results * sizeof(float) / kSharedBytesPerClock;
    return static_cast<double>(steps(tile)) * step + epilogue;
  }

  bool tensor_cores;
  int element_bytes;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

std::vector<Tile> candidate_tiles(const Workload& work) {
  std::vector<Tile> candidates;
  const int slice_bytes = work.tensor_cores ? 32 : 16;
  for (Tile tile : work.tensor_cores ? std::span<const Tile>(kTensorCoreTiles) : kFmaTiles) {
    // Such thin tiles reuse too little to be worth the blocks that they add.
    if (tile.rows < 16 && work.rows > tile.rows) continue;
    if (tile.columns < 32 && work.columns > tile.columns) continue;
    for (; tile.depth_bytes >= std::max(32, slice_bytes * tile.slices); tile.depth_bytes /= 2) {
      candidates.push_back(tile);
    }
  }
  return candidates;
}

// The least work among the tiles that fill the device. If none does, all blocks run at once, and
// the quickest block wins.
Tile best_tile(const Workload& work) {
  return std::ranges::min(candidate_tiles(work), {}, [&](const Tile& tile) {
    const bool underfills = work.blocks(tile) < kBlocksToFillDevice;
    return std::pair(underfills,
                     work.clocks_per_block(tile) * (underfills ? 1 : work.blocks(tile)));
  });
}

}  // namespace

MatmulSchedule choose_matmul_schedule(const MatmulShape& shape) {
  GRAPHC_CHECK(shape.dtype == DType::kF32 || is_half(shape.dtype), "no matmul template takes {}",
               to_string(shape.dtype));
  const Workload work(shape);
  const Tile tile = best_tile(work);
  const int depth = tile.depth_bytes / work.element_bytes;
  const int stage_bytes = (tile.rows + tile.columns) * tile.depth_bytes;
  const int most_stages = std::min(work.tensor_cores ? 4 : 3, kPipelineBytes / stage_bytes);
  const int stages = static_cast<int>(std::clamp<int64_t>(work.steps(tile), 2, most_stages));
  const char* name = work.tensor_cores ? "matmul_tensor_core" : "matmul_fma";
  const bool sliced = tile.slices > 1;

  MatmulSchedule schedule;
  schedule.header = fmt::format("graphc/{}.cuh", name);
  schedule.function = fmt::format("{}<Tile<{}, {}, {}, {}, {}, {}{}>>", name, tile.rows,
                                  tile.columns, depth, tile.warps_down, tile.warps_across, stages,
                                  sliced ? fmt::format(", {}", tile.slices) : "");
  schedule.description = fmt::format("matmul {}x{}x{}, {} stages{}", tile.rows, tile.columns, depth,
                                     stages, sliced ? fmt::format(", {} slices", tile.slices) : "");
  schedule.blocks =
      shape.batch * ceil_div(shape.rows, tile.rows) * ceil_div(shape.columns, tile.columns);
  schedule.threads = 32 * tile.warps_down * tile.warps_across * tile.slices;
  schedule.shared_bytes =
      std::max(stages * stage_bytes, tile.slices * tile.rows * tile.columns * int{sizeof(float)});
  schedule.tensor_cores = work.tensor_cores;
  return schedule;
}

}  // namespace graphc
