// A block of A and a group of B's columns stay in the level 2 cache, while the next group arrives.
#include "graphc/matmul.h"

#include "graphc/threads.h"

namespace graphc::host {
namespace {

constexpr i64 kMostRows = 256;
constexpr i64 kMostColumns = 512;  // whose sums wait for the rest of the depth
// When all of B stays in the cache, short blocks read A and write the results in order.
constexpr i64 kStreamedRows = 24;
constexpr i64 kSumsStride = kMostColumns + kPanel;

struct Workspace {
  float sums[kMostRows * kSumsStride];
  float banked[kMostRows * kSumsStride];
  float a_copy[kMostRows * kLongestLine];
  float b_copy[kWidestGroup * kLongestLine];
  float b_panels[kWidestGroup * kLongestLine];
  const float* a_lines[kMostRows * kLongestLine / kShortestRun];
  const float* b_lines[kLongestLine];
};

bool stays_cached(const Matmul& job) {
  return job.panels != nullptr &&
         job.depth * job.columns * 2 * i64{sizeof(float)} <= level2_cache_bytes();
}

Extent smallest_piece(const void* erased, Extent region) {
  const auto& job = *static_cast<const Matmul*>(erased);
  if (stays_cached(job) && region.rows >= 4 * kStreamedRows)
    return {2 * kStreamedRows, region.columns};
  // Each piece of the columns reads A again, from wherever it is by then.
  const bool a_stays = region.rows * job.depth * 2 * i64{sizeof(float)} <= level2_cache_bytes();
  return {kMostRows, a_stays ? 128 : 192};
}

class Region {
 public:
  Region(const Matmul& job, void* workspace, i64 batch, Span rows, Span columns)
      : job_(job),
        space_(laid_out_as<Workspace>(workspace)),
        batch_(batch),
        rows_(rows),
        columns_(columns),
        b_stays_(stays_cached(job)) {
    const i64 cached = level2_cache_bytes() / sizeof(float);
    height_ = even_length(rows.count, b_stays_ ? kStreamedRows : kMostRows, b_stays_ ? 6 : 1);
    const i64 fitting = op::max<i64>(cached * 5 / 8 / (height_ + 2 * kGroup), 128);
    const i64 granule = op::max(job.a.granule, job.b_along_depth ? job.b.granule : 1);
    // Unlike the blocks, the stretches must not depend on the region.
    stretch_ = job.depth > op::kMostPlainAdditions
                   ? even_length(job.depth, op::kAdditionsInStretch, granule)
                   : op::max<i64>(job.depth, 1);
    length_ = even_length(stretch_, op::min<i64>(fitting, kLongestLine), granule);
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
    const bool is_whole = depth.count == job_.depth;
    for (Span group = {columns.first, 0}; group.end() < columns.end();) {
      group = groups_at(group.end(), kGroup, columns.end());
      const Destination destination = {job_.finish, job_.problem, batch_, rows.first, group.first};
      multiply({.a = space_.a_lines,
                .rows = rows.count,
                .run = job_.a.run != 0 ? job_.a.run : depth.count,
                .b = job_.panels != nullptr ? packed(group, depth) : pack(group, depth),
                .sums = space_.sums + (is_whole ? 0 : group.first - columns.first),
                .stride = is_whole ? kWidestGroup : kSumsStride,
                .resumes = depth.first > 0,
                .next = after(rows, group, columns, depth)},
               depth.end() == job_.depth && !is_long() ? &destination : nullptr);
    }
  }

  Panels packed(Span group, Span depth) const {
    const i64 panel = batch_ * divide_up(job_.columns, kPanel) + group.first / kPanel;
    return {job_.panels + (panel * job_.depth + depth.first) * kPanel, job_.depth * kPanel,
            group.count, depth.count};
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
    if (job_.panels == nullptr || (b_stays_ && rows.first > rows_.first)) return {};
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
  bool b_stays_;
  i64 height_;
  i64 stretch_;
  i64 length_;
};

}  // namespace

void solve(const Matmul& matmul) {
  const auto solve_region = [](const void* job, void* workspace, i64 batch, Span rows,
                               Span columns) {
    Region(*static_cast<const Matmul*>(job), workspace, batch, rows, columns).solve();
  };
  share_out({&matmul, matmul.batches, matmul.rows, matmul.columns, matmul.depth, smallest_piece,
             solve_region});
}

}  // namespace graphc::host
