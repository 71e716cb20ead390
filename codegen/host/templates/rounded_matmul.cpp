// A block of rows is rounded once, and stays in the level 2 cache while the panels pass.
#include "graphc/rounded_matmul.h"

#include "graphc/threads.h"

namespace graphc::host {
namespace {

constexpr i64 kFewRows = 6;
constexpr i64 kMostRows = 96;
constexpr i64 kMostBlocks = kFewRows * kMostBlockedDepth / kRoundedBlock;
constexpr i64 kStripStride = 128 + kPanel;

struct Workspace {
  float sums[op::max(kFewRows * kStreamedStride, kMostRows* kStripStride)];
  RoundedBlock blocks[kMostBlocks];
  float row[kMostBlockedDepth + kRoundedBlock];
};

// A block that holds an infinity or a NaN makes NaN of every result.
void round_block(const float* values, int zero, RoundedBlock& block) {
  const float peak = op::bitcast<float>(reduce_lanes<op::max<i32>>(largest_sizes(values)));
  const float factor = peak > 0x1p-120f ? 127 / peak : 0;
  Ints sums = {};
#pragma GCC unroll 8
  for (int at = 0; at < kRoundedBlock; at += kLanes) {
    const Ints levels = nearest_integers(load_floats(values + at) * factor);
    store_narrowed(block.levels + at, Vec<i32, kLanes>{levels});
    sums += levels;
  }
  block.scale = peak < op::infinity() ? peak / 127 : op::nan();
  block.zero_term = -zero * reduce_lanes<op::add<i32>>(Vec<i32, kLanes>{sums});
}

class Region {
 public:
  Region(const RoundedMatmul& job, void* workspace, i64 batch)
      : job_(job), space_(laid_out_as<Workspace>(workspace)), batch_(batch) {}

  void solve(Span rows, Span columns) const {
    const i64 fitting = op::min(kMostBlocks / op::max<i64>(blocks_, 1), kMostRows);
    const i64 height = even_length(rows.count, fitting, kFewRows);
    for (i64 m = rows.first; m < rows.end(); m += height) {
      multiply(span_at(m, height, rows.end()), columns);
    }
  }

 private:
  template <typename Visit>
  void for_each_tile(i64 rows, const Visit& visit) const {
    for (i64 row = 0, shape = 0; row < rows; row += job_.heights[shape]) {
      while (job_.heights[shape] > rows - row) ++shape;
      visit(row, job_.heights[shape], job_.kernels[shape]);
    }
  }

  void round(Span rows) const {
    __builtin_memset(space_.row + job_.depth, 0, kRoundedBlock * sizeof(float));
    for_each_tile(rows.count, [&](i64 row, i64 height, StreamKernel) {
      for (i64 i = 0; i < height; ++i) {
        copy_row(job_.a, job_.problem, batch_, rows.first + row + i, job_.depth, space_.row);
        RoundedBlock* to = space_.blocks + row * blocks_ + i;
        for (i64 block = 0; block < blocks_; ++block, to += height) {
          round_block(space_.row + block * kRoundedBlock, job_.zero, *to);
        }
      }
    });
  }

  void multiply(Span rows, Span columns) const {
    round(rows);
    const bool are_few = rows.count <= kFewRows;
    const i64 width = are_few ? kStreamedColumns : kStripStride - kPanel;
    const Streams all = {.weights = job_.weights(job_.problem, batch_),
                         .depth = job_.depth,
                         .along = {0, job_.depth},
                         .sums = space_.sums,
                         .stride = are_few ? kStreamedStride : kStripStride};
    for (Span strip = {columns.first, 0}; strip.end() < columns.end();) {
      strip = groups_at(strip.end(), width, columns.end());
      clear_sums(space_.sums, rows.count, strip.count, all.stride);
      for_each_round(all, strip, are_few ? kStreams : 1, [&](Streams streams) {
        float* const sums = static_cast<float*>(streams.sums);
        for_each_tile(rows.count, [&](i64 row, i64, StreamKernel kernel) {
          streams.a = space_.blocks + row * blocks_;
          streams.sums = sums + row * streams.stride;
          kernel(streams);
        });
      });
      job_.finish(job_.problem, batch_, rows, strip, space_.sums, all.stride);
    }
  }

  const RoundedMatmul& job_;
  Workspace& space_;
  i64 batch_;
  i64 blocks_ = divide_up(job_.depth, kRoundedBlock);
};

// Each piece of the columns rounds its rows again.
Extent smallest_piece(const void* erased, Extent region) {
  const auto& job = *static_cast<const RoundedMatmul*>(erased);
  if (region.rows >= kMostRows) return {kMostRows / 2, region.columns};
  return {region.rows, op::max<i64>(columns_worth_streaming(job.panel_bytes), 1024)};
}

}  // namespace

void solve(const RoundedMatmul& matmul, Band band) {
  const auto solve_region = [](const void* job, void* workspace, i64 batch, Span rows,
                               Span columns) {
    Region(*static_cast<const RoundedMatmul*>(job), workspace, batch).solve(rows, columns);
  };
  share_out({&matmul, matmul.batches, matmul.rows, matmul.columns, matmul.depth, smallest_piece,
             solve_region},
            band);
}

}  // namespace graphc::host
