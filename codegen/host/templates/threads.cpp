#include "graphc/threads.h"

namespace graphc::host {
namespace {

// Part `index` of `parts` that differ by one at most.
Span part_of(i64 total, i64 parts, i64 index) {
  const i64 first = total * index / parts;
  return {first, total * (index + 1) / parts - first};
}

constexpr i64 kMostSharedRegions = 128;
constexpr i64 kMostRegionsHelped = 64;
constexpr i64 kMostPieces = 16;
constexpr i64 kTurnsForEachThread = 32;

// Each batch's results as equal regions, and each region as equal pieces.
class Grid {
 public:
  Grid(const Work& work, int threads) : work_(work) {
    double least = op::infinity();
    for (i64 down = 1; down <= op::min<i64>(threads, work.rows); ++down) {
      for (i64 across = 1; across <= op::min(threads / down, groups_); ++across) {
        // For each step of the depth: two vectors of products a cycle, and the operands. Kernels
        // agree on which thread has which rows, so a share of the columns moves data between cores.
        const auto [rows, columns] = region_of(down, across);
        const double moved = (1 - 1.0 / across) * rows * (1 + 1.0 * columns / (work.depth + 1));
        const double cycles =
            divide_up(work.batches * down * across, threads) *
            (1.0 * rows * columns / (2 * kLanes) + rows + 0.5 * columns + 2 * moved);
        if (cycles < least) least = cycles, regions_ = {down, across};
      }
    }
    const Extent region = region_of(regions_.rows, regions_.columns);
    const Extent piece = work.smallest_piece(work.job, region);
    const auto cuts = [](i64 count) { return op::min(op::max<i64>(count, 1), kMostPieces); };
    pieces_ = {cuts(region.rows / piece.rows), cuts(region.columns / piece.columns)};
  }

  i64 regions() const { return work_.batches * regions_.rows * regions_.columns; }
  i64 pieces() const { return pieces_.rows * pieces_.columns; }

  void solve(void* workspace, i64 region, i64 piece) const {
    if (work_.is_reversed) piece = pieces() - 1 - piece;
    const i64 across = region % regions_.columns * pieces_.columns + piece % pieces_.columns;
    constexpr i64 kTile = tile_rows(kTileVectors);
    const Span own = part_of(work_.rows, regions_.rows, region / regions_.columns % regions_.rows);
    const Span tiles = part_of(divide_up(own.count, kTile), pieces_.rows, piece / pieces_.columns);
    const Span rows = span_at(own.first + tiles.first * kTile, tiles.count * kTile, own.end());
    const Span groups = part_of(groups_, regions_.columns * pieces_.columns, across);
    if (rows.count <= 0 || groups.count == 0) return;
    work_.solve(work_.job, workspace, region / regions_.columns / regions_.rows, rows,
                groups_at(groups.first * kGroup, groups.count * kGroup, work_.columns));
  }

 private:
  Extent region_of(i64 down, i64 across) const {
    return {divide_up(work_.rows, down),
            op::min(divide_up(groups_, across) * kGroup, work_.columns)};
  }

  const Work& work_;
  i64 groups_ = op::max<i64>(divide_up(work_.columns - kLanes, kGroup), 1);
  Extent regions_ = {1, 1};
  Extent pieces_ = {1, 1};
};

}  // namespace

int threads_for(double products) {
  constexpr double kProductsWorthAThread = 1 << 16;
  // The first helper costs most: some microseconds, where cores share no cache.
  if (products < 10 * kProductsWorthAThread) return 1;
  return static_cast<int>(
      op::min<double>(graphc_host_threads->count(), 1 + products / kProductsWorthAThread));
}

void share_out(const Work& work, Band band) {
  if (work.batches == 0 || work.rows == 0 || work.columns == 0) return;
  if (band) {
    band = band.among(work.rows);
    return work.solve(work.job, band.workspace, 0, {band.first, band.end - band.first},
                      {0, work.columns});
  }
  // Few rows wait for B as long as several would.
  const int threads =
      threads_for(1.0 * work.batches * op::max<i64>(work.rows, 8) * work.columns * work.depth);
  const Workspaces workspaces(threads);
  if (threads == 1) {
    for (i64 batch = 0; batch < work.batches; ++batch) {
      work.solve(work.job, workspaces.of(0), batch, {0, work.rows}, {0, work.columns});
    }
    return;
  }
  const Grid grid(work, threads);
  if (grid.regions() > kMostSharedRegions) {
    const i64 pieces = grid.regions() * grid.pieces();
    return take_turns(threads, pieces, divide_up(pieces, threads * kTurnsForEachThread),
                      [&](void* workspace, i64 piece) {
                        grid.solve(workspace, piece / grid.pieces(), piece % grid.pieces());
                      });
  }
  struct alignas(64) Counter {
    int taken;
  } counters[kMostSharedRegions];
  for (i64 region = 0; region < grid.regions(); ++region) counters[region].taken = 0;
  on_threads(threads, [&](int thread, int) {
    const Span own = part_of(grid.regions(), threads, thread);
    for (i64 next = own.first; next < own.end() + op::min(own.count, kMostRegionsHelped); ++next) {
      const i64 region = next % grid.regions();
      for (int piece; (piece = __atomic_fetch_add(&counters[region].taken, 1, __ATOMIC_RELAXED)) <
                      grid.pieces();) {
        grid.solve(workspaces.of(thread), region, piece);
      }
    }
  });
}

}  // namespace graphc::host
