#include "codegen/cuda/panel_plans.h"

#include <algorithm>

namespace graphc {
namespace {

constexpr int kDepth = PanelFormat::kUnitDepth;

// Four warps side by side have all the rows, so each weight is widened once for its tile.
constexpr std::pair<int, int> kTiles[] = {{128, 64}, {64, 128}, {64, 64}, {32, 128}, {32, 64}};

constexpr int kMostStreamedRegisters = 56;
constexpr int kMostStreamingBytes = 48 * 1024;  // of shared memory

// Fewer weights arrive in one round of loads, however they are dealt out.
bool is_large(const MatmulShape& shape) {
  return (shape.columns * shape.depth).range().max >= 1 << 20;
}

void add_tiles(const MatmulShape& shape, const Target& gpu, std::vector<MatmulPlan>& plans) {
  // Two blocks should fit a multiprocessor, so that one multiplies while the other waits.
  const int room = std::min(gpu.shared_bytes / 2 - 1024, kMostSharedBytes);
  const bool is_copied = shape.in_memory && shape.pieces() == 1;
  for (const auto& [rows, columns] : kTiles) {
    // Rows that are computed, or cut into pieces, wait in the registers that the sums leave.
    if (!is_copied && rows > (shape.pieces() > 1 ? 32 : 64)) continue;
    // With many weights, blocks that split the depth fill the GPU, and share more work than small
    // tiles.
    const bool is_small = rows * shape.pieces() * columns < 64 * 128;
    if (is_small && is_large(shape) && shape.rows.range().max > rows) continue;
    MatmulPlan plan{.rows = rows, .columns = columns, .depth = kDepth, .warps_across = 4};
    const int64_t steps = ceil_div(shape.depth, kDepth).range().max;
    const int ahead = std::min(room / plan.stage_bytes(shape), is_copied ? 6 : 3) - 1;
    plan.stages = 1 + static_cast<int>(std::max<int64_t>(std::min<int64_t>(steps, ahead), 1));
    plans.push_back(plan);
  }
}

void add_few_rows(const MatmulShape& shape, std::vector<MatmulPlan>& plans) {
  const PanelFormat& format = *shape.panels;
  const int rows = shape.rows.range().max > 8 ? 16 : 8;
  if (shape.b_run == 0 || shape.rows.range().min > rows) return;
  const auto row_bytes = static_cast<double>(std::min<int64_t>(shape.rows.range().max, rows) *
                                             byte_width(shape.dtype));
  const int unit_registers =
      format.bits + kDepth / format.granule_depth * ((format.parameter_bytes + 1) / 2);
  for (const int columns : {64, 32, 16}) {
    // Each block reads the rows again, which must stay the smaller part of its loads.
    if (columns < 64 && is_large(shape) && 3 * row_bytes > columns * format.bytes_per_weight())
      break;
    for (const int warps : {4, 8}) {
      for (const int loads : {1, 2, 4}) {
        const MatmulPlan plan{
            .rows = rows, .columns = columns, .depth = loads * warps * kDepth, .slices = warps};
        if (loads > 1 && (loads * columns / 16 * unit_registers > kMostStreamedRegisters ||
                          plan.shared_bytes(shape) > kMostStreamingBytes)) {
          break;
        }
        plans.push_back(plan);
        if (plan.depth >= shape.depth.range().max) break;
      }
    }
  }
}

}  // namespace

std::vector<MatmulPlan> panel_plans(const MatmulShape& shape, const Target& gpu) {
  std::vector<MatmulPlan> plans;
  add_tiles(shape, gpu, plans);
  add_few_rows(shape, plans);
  return plans;
}

}  // namespace graphc
