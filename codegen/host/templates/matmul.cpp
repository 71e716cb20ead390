// A block of A and a group of B's columns stay in the level 2 cache, while the next group arrives.
#include "graphc/matmul.h"

#include "graphc/threads.h"

namespace graphc::host {
namespace {

constexpr i64 kMostRows = 256;
constexpr i64 kMostColumns = 512;  // whose sums wait for the rest of the depth
// When all of B stays in the cache, short blocks read A and write the results in order.
constexpr i64 kShortRows = 24;
constexpr i64 kSumsStride = kMostColumns + kPanel;
constexpr i64 kLongestStep = 32;  // of any encoding, and of a stream's turn

struct Workspace {
  float sums[kMostRows * kSumsStride];
  float banked[kMostRows * kSumsStride];
  float a_copy[kMostRows * kLongestLine];
  float b_copy[kWidestGroup * kLongestLine];
  float b_panels[kWidestGroup * (kLongestLine + 2 * kLongestStep)];
  const float* a_lines[kMostRows * kLongestLine * sizeof(float) / kShortestRunBytes];
  const float* b_lines[kLongestLine];
};

struct StreamSpace {
  float sums[kFewRows * kStreamedStride];
  float banked[kFewRows * kStreamedStride];
  float rows[1 << 19];
  RoundedBlock digits[kDigits * kMostBlockedDepth / kRoundedBlock];
};

struct Pass : Matmul {
  bool is_reversed;
};

bool streams_weights(const Matmul& job) {
  return job.weights != nullptr && job.rows <= kFewRows &&
         job.rows * (job.depth + kLongestStep) * sizeof(float) <= sizeof(StreamSpace::rows);
}

// A recurrence reads the same weights in each step. Every other step takes the columns backwards,
// and so starts with those that the cache still holds. No result depends on the order.
bool turns_back(const Matmul& job) {
  static const void* last_read_forwards = nullptr;
  const void* weights = job.weights(job.problem, 0).levels;
  const bool turns = __atomic_load_n(&last_read_forwards, __ATOMIC_RELAXED) == weights;
  __atomic_store_n(&last_read_forwards, turns ? nullptr : weights, __ATOMIC_RELAXED);
  return turns;
}

// Narrow weights are widened for each block, which had better be tall.
bool stays_cached(const Matmul& job) {
  return job.weights != nullptr && job.unpacking.widen == nullptr &&
         job.depth * job.columns * 2 * i64{sizeof(float)} <= level2_cache_bytes();
}

// Such as the colours of a generated image.
bool has_few_columns(const Matmul& job) {
  return job.columns <= kFewColumns && job.a.run != 0 && job.a.run % kLanes == 0;
}

Extent smallest_piece(const void* erased, Extent region) {
  const auto& job = *static_cast<const Pass*>(erased);
  if (streams_weights(job)) {
    return {region.rows, columns_worth_streaming(job.unpacking.panel_bytes)};
  }
  if (stays_cached(job) && region.rows >= 4 * kShortRows) return {2 * kShortRows, region.columns};
  // Each piece of the columns reads A again, from wherever it is by then.
  const bool a_stays = region.rows * job.depth * 2 * i64{sizeof(float)} <= level2_cache_bytes();
  return {kMostRows, a_stays ? 128 : 192};
}

i64 granule_of(const Matmul& job) {
  return op::max(job.a.granule, job.b_along_depth ? job.b.granule : 1);
}

// Unlike the blocks, the stretches must not depend on the region.
i64 stretch_of(const Matmul& job) {
  if (job.depth <= op::kMostPlainAdditions) return op::max<i64>(job.depth, 1);
  const bool takes_turns = streams_weights(job) || kLongestStep % granule_of(job) == 0;
  return even_length(job.depth, op::kAdditionsInStretch,
                     takes_turns ? kLongestStep : granule_of(job));
}

bool has_huge_values(const float* values, i64 count) {
  i32 peak = 0;
#pragma omp simd reduction(max : peak)
  for (i64 i = 0; i < count; ++i) peak = op::max(peak, op::bitcast<i32>(values[i]) & 0x7fffffff);
  return peak >= op::bitcast<i32>(0x1p80f);
}

// Otherwise a product with padding is not zero.
bool are_finite(const Panels& b) {
  for (i64 panel = 0; panel * kPanel < b.columns; ++panel) {
    if (has_huge_values(b.first + panel * b.stride, b.depth * kPanel)) return false;
  }
  return true;
}

// Gives false, with nothing done, if the rows do not suit the kernels.
bool stream_region(const Pass& job, void* workspace, i64 batch, Span rows, Span columns) {
  using Plain = Encoding<Format::f32>;
  static constexpr StreamKernel kPlain[] = {stream_floats<Plain, 1>, stream_floats<Plain, 2>,
                                            stream_floats<Plain, 3>, stream_floats<Plain, 4>};
  const StreamKernel* kernels = job.unpacking.widen == nullptr ? kPlain : job.unpacking.kernels;
  StreamSpace& space = laid_out_as<StreamSpace>(workspace);
  const i64 stride = job.depth + kLongestStep;
  for (i64 i = 0; i < rows.count; ++i) {
    copy_row(job.a, job.problem, batch, rows.first + i, job.depth, space.rows + i * stride);
    __builtin_memset(space.rows + i * stride + job.depth, 0, kLongestStep * sizeof(float));
  }
  const bool is_split = job.rows == 1 && job.unpacking.split_row != nullptr &&
                        job.unpacking.split_row(space.rows, job.depth, space.digits);
  if (!is_split && job.unpacking.step > 1 && has_huge_values(space.rows, rows.count * stride))
    return false;
  const bool is_long = !is_split && job.depth > op::kMostPlainAdditions;
  const i64 stretch = stretch_of(job);
  const auto multiply = [&](Streams streams) {
    if (is_split) return job.unpacking.stream_digits(streams);
    for (i64 k = 0; k < job.depth; k += stretch) {
      streams.along = span_at(k, stretch, job.depth);
      kernels[rows.count - 1](streams);
      for (i64 line = 0; is_long && line < rows.count * streams.count; ++line) {
        const i64 at = static_cast<float*>(streams.sums) - space.sums +
                       line % rows.count * kStreamedStride +
                       line / rows.count * streams.apart * kPanel;
        bank_line(space.sums + at, space.banked + at, kPanel, k == 0);
      }
    }
  };
  const Streams all = {.weights = job.weights(job.problem, batch),
                       .depth = job.depth,
                       .along = {0, job.depth},
                       .a = is_split ? static_cast<void*>(space.digits) : space.rows,
                       .a_stride = stride,
                       .sums = space.sums};
  for (Span strip = {columns.first, 0}; strip.end() < columns.end();) {
    strip = groups_at(strip.end(), kStreamedColumns, columns.end());
    clear_sums(space.sums, rows.count, strip.count, kStreamedStride);
    for_each_round(all, strip, kStreams, multiply, job.is_reversed);
    job.finish(job.problem, batch, rows, strip, is_long ? space.banked : space.sums,
               kStreamedStride);
  }
  return true;
}

class Region {
 public:
  Region(const Matmul& job, void* workspace, i64 batch, Span rows, Span columns)
      : job_(job),
        space_(laid_out_as<Workspace>(workspace)),
        batch_(batch),
        rows_(rows),
        columns_(columns),
        b_stays_(stays_cached(job) && !has_few_columns(job)) {
    if (job.weights != nullptr) weights_ = job.weights(job.problem, batch);
    const i64 cached = level2_cache_bytes() / sizeof(float);
    height_ = even_length(rows.count, b_stays_ ? kShortRows : kMostRows, b_stays_ ? 6 : 1);
    // A sum along the lanes depends on where the depth is cut, which the region must then not
    // decide.
    const i64 fitting = has_few_columns(job)
                            ? kLongestLine
                            : op::max<i64>(cached * 5 / 8 / (height_ + 2 * kGroup), 128);
    stretch_ = stretch_of(job);
    length_ = even_length(stretch_, op::min<i64>(fitting, kLongestLine), granule_of(job));
  }

  void solve() const {
    const i64 width = length_ >= job_.depth ? round_up(columns_.count, kGroup)
                                            : even_length(columns_.count, kMostColumns, kGroup);
    for (i64 m = rows_.first; m < rows_.end(); m += height_) {
      for (Span block = {columns_.first, 0}; block.end() < columns_.end();) {
        block = groups_at(block.end(), width, columns_.end());
        const Span rows = span_at(m, height_, rows_.end());
        // Once even with no depth, which gives zeros.
        Span depth = {};
        do {
          depth = depth_at(depth.end());
          multiply_block(rows, block, depth);
          if (is_long() && (depth.end() % stretch_ == 0 || depth.end() == job_.depth)) {
            bank(rows, block, depth.end());
          }
        } while (depth.end() < job_.depth);
      }
    }
  }

 private:
  bool is_long() const { return stretch_ < job_.depth; }

  Span depth_at(i64 k) const {
    return span_at(k, length_,
                   is_long() ? op::min(round_up(k + 1, stretch_), job_.depth) : job_.depth);
  }

  void bank(Span rows, Span columns, i64 done) const {
    for (i64 at = 0; at < rows.count * kSumsStride; at += kSumsStride) {
      bank_line(space_.sums + at, space_.banked + at, columns.count, done == stretch_);
    }
    if (done < job_.depth) return;
    job_.finish(job_.problem, batch_, rows, columns, space_.banked, kSumsStride);
  }

  void multiply_block(Span rows, Span columns, Span depth) const {
    if (depth.count > 0) {
      job_.a.locate(job_.problem, batch_, rows, depth, space_.a_lines, space_.a_copy);
    }
    if (has_few_columns(job_)) return multiply_few(rows, depth);
    const bool is_whole = depth.count == job_.depth;
    const bool is_sparse = meets_much_padding(rows, depth);
    for (Span group = {columns.first, 0}; group.end() < columns.end();) {
      group = groups_at(group.end(), kGroup, columns.end());
      const Destination destination = {job_.finish, job_.prefetch, job_.fuse_tiles, job_.problem,
                                       batch_,      rows.first,    group.first};
      const Panels b = panels_of(group, depth);
      multiply({.a = space_.a_lines,
                .rows = rows.count,
                .run = job_.a.run != 0 ? job_.a.run : depth.count,
                .b = b,
                .sums = space_.sums + (is_whole ? 0 : group.first - columns.first),
                .stride = is_whole ? kWidestGroup : kSumsStride,
                .resumes = depth.first > 0,
                .next = after(rows, group, columns, depth),
                .skips_padding = is_sparse && are_finite(b)},
               depth.end() == job_.depth && !is_long() ? &destination : nullptr);
    }
  }

  // As a widely dilated window does.
  bool meets_much_padding(Span rows, Span depth) const {
    constexpr int kShortestRun = 32;
    if (job_.a.run < kShortestRun) return false;
    const i64 runs = rows.count * (depth.count / job_.a.run);
    i64 padding = 0;
    for (i64 i = 0; i < runs; ++i) padding += space_.a_lines[i] == kZeros;
    return 5 * padding > runs;
  }

  void multiply_few(Span rows, Span depth) const {
    multiply_few_columns({space_.a_lines, rows.count, job_.a.run, panels_of(columns_, depth),
                          space_.sums, is_long() ? kSumsStride : kPanel, depth.first > 0},
                         space_.a_copy);
    if (depth.end() < job_.depth || is_long()) return;
    job_.finish(job_.problem, batch_, rows, columns_, space_.sums, kPanel);
  }

  Panels panels_of(Span group, Span depth) const {
    if (job_.weights == nullptr) return pack(group, depth);
    return job_.unpacking.widen == nullptr ? packed(group, depth) : widen(group, depth);
  }

  // Of narrow weights, this only says which cache lines they are in.
  Panels packed(Span group, Span depth) const {
    const Unpacking& layout = job_.unpacking;
    const i64 offset = group.first / kPanel * layout.panel_bytes + depth.first * layout.row_bytes;
    return {static_cast<const float*>(weights_.levels) + offset / i64{sizeof(float)},
            layout.panel_bytes / i64{sizeof(float)}, group.count,
            divide_up(depth.count * layout.row_bytes, kPanel * sizeof(float))};
  }

  Panels widen(Span group, Span depth) const {
    const i64 skip = depth.first % job_.unpacking.step;
    const i64 stride = round_up(skip + depth.count, job_.unpacking.step) * kPanel;
    for (i64 panel = 0; panel * kPanel < group.count; ++panel) {
      job_.unpacking.widen(weights_, job_.depth, group.first / kPanel + panel,
                           {depth.first - skip, skip + depth.count},
                           space_.b_panels + panel * stride);
    }
    return {space_.b_panels + skip * kPanel, stride, group.count, depth.count};
  }

  Panels pack(Span group, Span depth) const {
    const bool turned = job_.b_along_depth;
    if (depth.count > 0) {
      job_.b.locate(job_.problem, batch_, turned ? group : depth, turned ? depth : group,
                    space_.b_lines, space_.b_copy);
    }
    return pack_panels(space_.b_lines, turned, group.count, depth.count, space_.b_panels);
  }

  // What is multiplied next, unless the cache has it from the rows before.
  Panels after(Span rows, Span group, Span columns, Span depth) const {
    if (job_.weights == nullptr || (b_stays_ && rows.first > rows_.first)) return {};
    i64 n = group.end();
    i64 k = depth.first;
    if (n == columns.end()) {
      k = depth.end() < job_.depth ? depth.end() : 0;
      if (k > 0) n = columns.first;
    }
    return packed(groups_at(n, kGroup, job_.columns), depth_at(k));
  }

  const Matmul& job_;
  Workspace& space_;
  i64 batch_;
  Span rows_;
  Span columns_;
  Weights weights_ = {};
  bool b_stays_;
  i64 height_;
  i64 stretch_;
  i64 length_;
};

}  // namespace

void solve(const Matmul& matmul, Band band) {
  const auto solve_region = [](const void* erased, void* workspace, i64 batch, Span rows,
                               Span columns) {
    const auto& job = *static_cast<const Pass*>(erased);
    if (streams_weights(job) && stream_region(job, workspace, batch, rows, columns)) return;
    Region(job, workspace, batch, rows, columns).solve();
  };
  const bool streams = matmul.batches * matmul.rows > 0 && streams_weights(matmul);
  const Pass pass = {matmul, streams && turns_back(matmul)};
  share_out({&pass, pass.batches, pass.rows, pass.columns, pass.depth, smallest_piece, solve_region,
             pass.is_reversed},
            band);
}

}  // namespace graphc::host
