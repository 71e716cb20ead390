// A block of A stays in the level 2 cache while B's panels pass. If B stays there too, the blocks
// are short, so that A is read and the results are written in order.
#include "graphc/integer_matmul.h"

#include "graphc/integer_tiles.h"
#include "graphc/threads.h"

namespace graphc::host {
namespace {

constexpr i64 kStep = StepPlan::kStep;
constexpr i64 kSlice = StepPlan::kSlice;
constexpr i64 kMostRows = 252;
constexpr i64 kShortRows = 24;
constexpr i64 kStrip = 64;  // columns whose sums wait for the epilogue
constexpr i64 kMostBlockBytes = 512 << 10;
constexpr i64 kMostStreamedDepth = kMostBlockBytes / kFewIntegerRows - kStep;
// A slice of A may be located with part of a run on either side.
constexpr i64 kLongestBytes = kSlice + 2 * kLongestRun;
static_assert(kLongestBytes <= sizeof(kZeros));

struct Workspace {
  i32 sums[kMostRows * kIntegerSumsStride];
  u8 a_copy[kMostBlockBytes + kMostRows * 2 * kLongestRun + kStep];
  u8 b_copy[(kStrip + kPanel) * kSlice];
  u8 b_panels[(kStrip + kPanel) * kSlice];
  u8 b_plans[(kStrip / kPanel + 1) * StepPlan::bytes(kSlice)];
  const u8* a_lines[sizeof(a_copy) / kShortestRunBytes];
  const u8* b_lines[kSlice];
};
static_assert(sizeof(Workspace::sums) >= kFewIntegerRows * kStreamedStride * sizeof(i32));

bool streams_weights(const IntegerMatmul& job) {
  return job.weights != nullptr && job.rows <= kFewIntegerRows && job.depth <= kMostStreamedDepth;
}

bool stays_cached(const IntegerMatmul& job) {
  return job.weights != nullptr && 2 * job.depth * job.columns <= level2_cache_bytes();
}

Extent smallest_piece(const void* erased, Extent region) {
  const auto& job = *static_cast<const IntegerMatmul*>(erased);
  if (streams_weights(job)) {
    return {region.rows, columns_worth_streaming(ByteEncoding::panel_bytes(job.depth))};
  }
  if (stays_cached(job) && region.rows >= 8 * kShortRows) return {4 * kShortRows, region.columns};
  // Each piece of the columns locates A again.
  return {kMostRows, job.a.run == 0 ? kStrip : 2 * kStrip};
}

// Each of `lines` is a column of B if `along_depth`, and otherwise a row.
void pack_panel(const u8* const* lines, bool along_depth, Span columns, i64 depth, u8* to) {
  i64 k = 0;
  for (; columns.count == kPanel && k + kStep <= depth; k += kStep, to += kStep * kPanel) {
    for (i64 n = 0; along_depth && n < kPanel; ++n) {
      __builtin_memcpy(to + n * kStep, lines[columns.first + n] + k, kStep);
    }
    for (i64 n = 0; !along_depth && n < kPanel; n += kLanes) {
      Ints words = {};
#pragma GCC unroll 4
      for (int i = 0; i < kStep; ++i) {
        words |= load_widened<kLanes>(lines[k + i] + columns.first + n).lanes << (8 * i);
      }
      store_ints(to + n * kStep, words);
    }
  }
  __builtin_memset(to, 0, round_up(depth - k, kStep) * kPanel);
  for (i64 i = 0; k + i < depth; ++i) {
    for (i64 n = 0; n < columns.count; ++n) {
      to[(i / kStep * kPanel + n) * kStep + i % kStep] =
          along_depth ? lines[columns.first + n][k + i] : lines[k + i][columns.first + n];
    }
  }
}

// Nothing is known of levels that arrive at run time, so every step is centred.
void plan_panel(const u8* levels, i64 steps, StepPlan& plan) {
  plan = {{}, {0, 0, 0, 0, u16(steps)}};
  for (i64 step = 0; step < steps; ++step) {
    reinterpret_cast<u16*>(&plan + 1)[step] = step;
    for (int n = 0; n < kPanel; n += kLanes, levels += sizeof(Ints)) {
      const SignedBytes bytes = SignedBytes(load_ints(levels));
      const Ints factors = Ints((bytes < 0) ^ i8(-128));  // as StepPlan::shortfall has them
      store_ints(plan.first_sums + n,
                 add_products(load_ints(plan.first_sums + n), factors, Ints(bytes)));
    }
  }
}

class Region {
 public:
  Region(const IntegerMatmul& job, void* workspace, i64 batch)
      : job_(job), space_(laid_out_as<Workspace>(workspace)), batch_(batch) {
    if (job.weights != nullptr) weights_ = job.weights(job.problem, batch);
  }

  void solve(Span rows, Span columns) const {
    if (streams_weights(job_)) return stream(rows, columns);
    const bool b_stays = stays_cached(job_);
    const i64 room = op::min(level2_cache_bytes() * 3 / 4, kMostBlockBytes);
    const i64 fitting = op::min(room / op::min(job_.depth + 1, kSlice), kMostRows);
    const i64 height = even_length(rows.count, op::min(b_stays ? kShortRows : kMostRows, fitting),
                                   op::min<i64>(fitting, 6));
    const i64 width = b_stays ? kWidestStrip : kStrip;
    for (i64 m = rows.first; m < rows.end(); m += height) {
      const Span block = span_at(m, height, rows.end());
      const bool fetches = job_.weights != nullptr && (!b_stays || m == rows.first);
      for (Span strip = {columns.first, 0}; strip.end() < columns.end();) {
        strip = groups_at(strip.end(), width, columns.end());
        if (job_.depth == 0) clear_sums(space_.sums, block.count, strip.count, kIntegerSumsStride);
        for (i64 k = 0; k < job_.depth; k += kSlice) {
          const Span depth = span_at(k, kSlice, job_.depth);
          if (strip.first == columns.first || job_.depth > kSlice) locate(block, depth);
          multiply_strip(block.count, strip, depth, fetches);
        }
        job_.finish(job_.problem, batch_, block, strip, space_.sums, kIntegerSumsStride);
      }
    }
  }

 private:
  void stream(Span rows, Span columns) const {
    const i64 stride = round_up(job_.depth, kStep);
    for (i64 i = 0; i < rows.count; ++i) {
      copy_row(job_.a, job_.problem, batch_, rows.first + i, job_.depth,
               space_.a_copy + i * stride);
    }
    const Streams all = {.weights = weights_,
                         .depth = job_.depth,
                         .along = {0, job_.depth},
                         .a = space_.a_copy,
                         .a_stride = stride,
                         .sums = space_.sums};
    for (Span strip = {columns.first, 0}; strip.end() < columns.end();) {
      strip = groups_at(strip.end(), kStreamedColumns, columns.end());
      clear_sums(space_.sums, rows.count, strip.count, kStreamedStride);
      for_each_round(all, strip, kStreams,
                     [&](const Streams& streams) { stream_bytes(streams, rows.count); });
      job_.finish(job_.problem, batch_, rows, strip, space_.sums, kStreamedStride);
    }
  }

  i64 skipped_before(Span depth) const { return depth.first % job_.a.granule; }

  void locate(Span rows, Span depth) const {
    const i64 first = depth.first - skipped_before(depth);
    const i64 length = round_up(depth.end(), job_.a.granule) - first;
    job_.a.locate(job_.problem, batch_, rows, {first, length}, space_.a_lines, space_.a_copy);
    if (reads_in_place_ || space_.a_lines[0] == space_.a_copy) return;
    const i64 run = job_.a.run != 0 ? job_.a.run : length;
    for (i64 i = 0; i < rows.count; ++i) {
      u8* const line = space_.a_copy + i * length;
      for (i64 r = 0; r * run < length; ++r) {
        __builtin_memcpy(line + r * run, space_.a_lines[r * rows.count + i], run);
      }
      space_.a_lines[i] = line;
    }
  }

  void multiply_strip(i64 rows, Span strip, Span depth, bool fetches) const {
    IntegerProduct product = {.a = space_.a_lines,
                              .rows = rows,
                              .run = reads_in_place_ ? job_.a.run : 0,
                              .skip = skipped_before(depth),
                              .steps = divide_up(depth.count, kStep),
                              .panels = divide_up(strip.count, kPanel),
                              .sums = space_.sums,
                              .resumes = depth.first > 0};
    if (job_.weights == nullptr) {
      pack(strip, depth, product);
    } else {
      const i64 panel = strip.first / kPanel;
      const i64 plan_bytes = StepPlan::bytes(job_.depth);
      product.levels = ByteEncoding::Cursor(weights_, job_.depth, panel, depth.first).step;
      product.panel_bytes = ByteEncoding::panel_bytes(job_.depth);
      product.plan_stride = StepPlan::slices(job_.depth) * plan_bytes;
      product.plans = static_cast<const u8*>(weights_.plans) + panel * product.plan_stride +
                      depth.first / kSlice * plan_bytes;
      if (fetches) product.next_panels = divide_up(job_.columns, kPanel) - panel - 1;
    }
    multiply(product);
  }

  void pack(Span strip, Span depth, IntegerProduct& product) const {
    const bool turned = job_.b_along_depth;
    job_.b.locate(job_.problem, batch_, turned ? strip : depth, turned ? depth : strip,
                  space_.b_lines, space_.b_copy);
    product.levels = space_.b_panels;
    product.panel_bytes = ByteEncoding::panel_bytes(depth.count);
    product.plans = space_.b_plans;
    product.plan_stride = StepPlan::bytes(depth.count);
    for (i64 panel = 0; panel < product.panels; ++panel) {
      u8* const levels = space_.b_panels + panel * product.panel_bytes;
      pack_panel(space_.b_lines, turned, span_at(panel * kPanel, kPanel, strip.count), depth.count,
                 levels);
      if constexpr (kHasOnlyPairProducts) {
        plan_panel(levels, product.steps,
                   *reinterpret_cast<StepPlan*>(space_.b_plans + panel * product.plan_stride));
      }
    }
  }

  const IntegerMatmul& job_;
  Workspace& space_;
  i64 batch_;
  Weights weights_ = {};
  // A chain must lie in one run, and the last step is read whole.
  bool reads_in_place_ =
      job_.depth % kStep == 0 && job_.a.run % StepPlan::chain_span(job_.depth) == 0;
};

}  // namespace

void solve(const IntegerMatmul& matmul, Band band) {
  const auto solve_region = [](const void* job, void* workspace, i64 batch, Span rows,
                               Span columns) {
    Region(*static_cast<const IntegerMatmul*>(job), workspace, batch).solve(rows, columns);
  };
  share_out({&matmul, matmul.batches, matmul.rows, matmul.columns, matmul.depth, smallest_piece,
             solve_region},
            band);
}

}  // namespace graphc::host
