// A thread takes a block of one head's queries, and folds a block of keys and values at a time into
// each query's running softmax. Where the queries are too few to share out, threads share the keys.
//
// Queries go in groups, which decide together what keys to skip. Groups, blocks of keys and parts
// follow from the sizes alone, so the number of threads changes no result.
#include "graphc/attention.h"

#include "graphc/attention_few_rows.h"
#include "graphc/threads.h"

namespace graphc::host {
namespace {

constexpr i64 kLargestHead = 256;
constexpr i64 kGroupQueries = 24;  // whose scores stay in the level 1 cache
constexpr i64 kMostGroups = 16;
constexpr i64 kMostQueries = kMostGroups * kGroupQueries;
constexpr i64 kMostKeys = 256;
constexpr i64 kScoresStride = kMostKeys + 2 * kPanel;
// Up to this many queries read the keys in place, as many at a time as stay in the level 1 cache.
constexpr i64 kFewQueries = 8;
constexpr i64 kKeysInPlace = 32;
constexpr i64 kKeysInPart = 256;
constexpr i64 kMostParts = 256;  // of all batches together
constexpr i64 kFloatsForParts = 1 << 18;

struct Workspace {
  float keys[kMostKeys * kLargestHead];
  float values[kMostKeys * kLargestHead];
  float copies[kMostKeys * kLargestHead];
  float query_copies[kMostQueries * kLargestHead];
  float sums[kMostQueries * kLargestHead];
  float scores[kGroupQueries * kScoresStride];
  float peaks[kMostQueries];
  float totals[kMostQueries];
  // Of rows that see many keys, relative to the peaks at the time.
  float banked_sums[kMostQueries * kLargestHead];
  float banked_peaks[kMostQueries];
  float banked_totals[kMostQueries];
  const float* queries[kMostQueries];
  const float* lines[kMostKeys];
  float parts[kFloatsForParts];  // the first thread's serve all
};

// exp(x) for x <= 0. Weights too small to be normal floats are 0, since subnormals are slow.
GRAPHC_INLINE Floats weight_of(Floats x) {
  const Ints vanishes = x < -87.f;
  Ints biased;
  const Floats fraction = exp_fraction(vanishes ? Floats{} : x, biased);
  return fraction * (vanishes ? Floats{} : __builtin_bit_cast(Floats, biased << 23));
}

float larger(float a, float b) {
  return a > b ? a : b;
}

// Also fills up the last vector of the logits with -inf.
GRAPHC_INLINE float largest(float* logits, i64 count, float least) {
  store_floats(logits + count, Floats{} - op::infinity());
  Floats peaks = Floats{} + least;
  for (i64 j = 0; j < count; j += kLanes) {
    const Floats some = load_floats(logits + j);
    peaks = some > peaks ? some : peaks;
  }
  return reduce_lanes<larger>(Vec<float, kLanes>{peaks});
}

// Gives their total.
GRAPHC_INLINE float to_weights(float* logits, i64 count, float shift) {
  Floats totals = {};
  for (i64 j = 0; j < count; j += kLanes) {
    const Floats weights = weight_of(load_floats(logits + j) - shift);
    store_floats(logits + j, weights);
    totals += weights;
  }
  return reduce_lanes<op::add<float>>(Vec<float, kLanes>{totals});
}

// exp(score - peak), where a peak of -inf leaves every weight 0.
float weight_beside(float score, float peak) {
  return weight_of(Floats{} + (score - (peak == -op::infinity() ? 0 : peak)))[0];
}

Span overlap(Keys a, Span b) {
  const i64 first = op::max(a.first, b.first);
  return {first, op::min(a.end, b.end()) - first};
}

// Each row's sums, then its peak and its total.
i64 floats_in_part(const Attention& job) {
  return job.queries * (round_up(job.value_depth, kLanes) + kPanel);
}

class QueryBlock {
 public:
  QueryBlock(const Attention& job, void* workspace, i64 batch, Span queries)
      : job_(job), batch_(batch), queries_(queries), space_(laid_out_as<Workspace>(workspace)) {
    job.q.locate(job.problem, batch, queries, {0, job.depth}, space_.queries, space_.query_copies);
  }

  void solve() {
    for (i64 group = 0; group < groups_; ++group) {
      start(group, job_.visible_keys(job_.problem, batch_, queries_of(group)));
    }
    attend();
    conclude();
  }

  // These two are for a block of one group.
  void solve_part(Keys keys, float* part) {
    start(0, keys);
    attend();
    for (i64 row = 0; row < queries_.count; ++row, part += stride_ + kPanel) {
      __builtin_memcpy(part, space_.sums + row * stride_, stride_ * sizeof(float));
      part[stride_] = space_.peaks[row];
      part[stride_ + 1] = space_.totals[row];
    }
  }

  void join_parts(const float* part, i64 count) {
    clear(0);
    for (i64 at = 0; at < count * queries_.count; ++at, part += stride_ + kPanel) {
      const i64 row = at % queries_.count;
      const float peak = larger(part[stride_], space_.peaks[row]);
      const float earlier = weight_beside(space_.peaks[row], peak);
      const float added = weight_beside(part[stride_], peak);
      float* sums = space_.sums + row * stride_;
      for (i64 j = 0; j < stride_; j += kLanes) {
        store_floats(sums + j, load_floats(sums + j) * earlier + load_floats(part + j) * added);
      }
      space_.totals[row] = space_.totals[row] * earlier + part[stride_ + 1] * added;
      space_.peaks[row] = peak;
    }
    conclude();
  }

 private:
  Span rows_of(i64 group) const {
    return span_at(group * kGroupQueries, kGroupQueries, queries_.count);
  }
  Span queries_of(i64 group) const {
    return {queries_.first + group * kGroupQueries, rows_of(group).count};
  }

  void clear(i64 group) const {
    const Span rows = rows_of(group);
    __builtin_memset(space_.sums + rows.first * stride_, 0, rows.count * stride_ * sizeof(float));
    for (i64 row = rows.first; row < rows.end(); ++row) {
      space_.peaks[row] = -op::infinity();
      space_.totals[row] = 0;
    }
  }

  void start(i64 group, Keys keys) {
    clear(group);
    seen_[group] = job_.without_hidden_ends(job_.problem, batch_, queries_of(group), keys);
  }

  // A row that sees nothing but a finite mask attends to the hidden keys as much as to the others.
  void conclude() {
    for (i64 group = 0; group < groups_ && job_.mask_is_finite; ++group) {
      const float* peaks = space_.peaks + rows_of(group).first;
      bool sees_only_mask = false;
      for (i64 i = 0; i < rows_of(group).count; ++i) {
        sees_only_mask |= peaks[i] <= job_.least_seen_score;
      }
      seen_[group] = {0, sees_only_mask ? job_.keys : 0};
      if (sees_only_mask) clear(group);
    }
    if (job_.mask_is_finite) attend();
    for (i64 row = 0; row < queries_.count && job_.keys > 0; ++row) normalize(row);
    job_.finish(job_.problem, batch_, queries_, {0, job_.value_depth}, space_.sums, stride_);
  }

  // Takes each group through its keys.
  void attend() const {
    Keys all = {job_.keys, 0};
    for (i64 group = 0; group < groups_; ++group) {
      if (seen_[group].is_empty()) continue;
      all = {op::min(all.first, seen_[group].first), op::max(all.end, seen_[group].end)};
    }
    if (all.is_empty()) return;
    const bool in_place =
        job_.queries <= kFewQueries && job_.depth % kLanes == 0 && job_.value_depth % kLanes == 0;
    const i64 length = in_place ? kKeysInPlace : kMostKeys;
    for (i64 first = all.first / length * length; first < all.end; first += length) {
      const Span keys = overlap(all, {first, length});
      if (in_place) {
        attend_in_place(keys);
      } else {
        attend_packed(keys);
      }
      for (i64 group = 0; group < groups_; ++group) bank(group, {first, length});
    }
  }

  void attend_in_place(Span keys) const {
    const KeyLines lines = {space_.lines, space_.lines + kKeysInPlace, keys.count, job_.depth,
                            job_.value_depth};
    job_.k.locate(job_.problem, batch_, keys, {0, job_.depth}, lines.keys, space_.keys);
    job_.v.locate(job_.problem, batch_, keys, {0, job_.value_depth}, lines.values, space_.values);
    multiply_keys(space_.queries, queries_.count, lines, space_.scores, kScoresStride);
    weigh(0, keys, space_.scores);
    add_weighted_values({space_.scores, kScoresStride, space_.sums, stride_}, queries_.count,
                        lines);
  }

  void attend_packed(Span keys) const {
    job_.k.locate(job_.problem, batch_, keys, {0, job_.depth}, space_.lines, space_.copies);
    pack_panels(space_.lines, true, keys.count, job_.depth, space_.keys);
    job_.v.locate(job_.problem, batch_, keys, {0, job_.value_depth}, space_.lines, space_.copies);
    pack_panels(space_.lines, false, job_.value_depth, keys.count, space_.values);
    for (i64 group = 0; group < groups_; ++group) {
      const Span seen = overlap(seen_[group], keys);
      if (seen.count > 0) attend_group(group, keys, seen);
    }
  }

  void attend_group(i64 group, Span packed, Span seen) const {
    const Span rows = rows_of(group);
    const i64 skipped = seen.first - packed.first;
    const i64 end = skipped + seen.count;
    for (Span columns = {skipped / kPanel * kPanel, 0}; columns.end() < end;) {
      columns = groups_at(columns.end(), kGroup, end);
      const Panels b = {space_.keys + columns.first * job_.depth, job_.depth * kPanel,
                        columns.count, job_.depth};
      multiply({space_.queries + rows.first, rows.count, job_.depth, b,
                space_.scores + columns.first, kScoresStride});
    }
    weigh(group, seen, space_.scores + skipped);
    const float* weights[kGroupQueries];
    for (i64 i = 0; i < rows.count; ++i) weights[i] = space_.scores + i * kScoresStride + skipped;
    for (Span columns = {}; columns.end() < job_.value_depth;) {
      columns = groups_at(columns.end(), kGroup, job_.value_depth);
      const Panels b = {space_.values + columns.first * packed.count + skipped * kPanel,
                        packed.count * kPanel, columns.count, seen.count};
      multiply({weights, rows.count, seen.count, b,
                space_.sums + rows.first * stride_ + columns.first, stride_, true});
    }
  }

  // Turns a group's products into weights. A logit of NaN or +inf makes its row's total NaN for
  // good. Each step is taken for all the rows, so that one need not wait for its own last result.
  void weigh(i64 group, Span keys, float* scores) const {
    job_.score(job_.problem, batch_, queries_of(group), keys, scores, kScoresStride);
    const Span rows = rows_of(group);
    float shifts[kGroupQueries];
    float factors[round_up(kGroupQueries, kLanes)] = {};
    for (i64 i = 0; i < rows.count; ++i) {
      float& peak = space_.peaks[rows.first + i];
      const float old_peak = peak;
      peak = largest(scores + i * kScoresStride, keys.count, old_peak);
      shifts[i] = peak == -op::infinity() ? 0 : peak;
      factors[i] = old_peak - shifts[i];
    }
    if (keys.first > seen_[group].first) {
      for (i64 i = 0; i < rows.count; i += kLanes) {
        store_floats(factors + i, weight_of(load_floats(factors + i)));
      }
      for (i64 i = 0; i < rows.count; ++i) {
        space_.totals[rows.first + i] *= factors[i];
        scale(space_.sums, rows.first + i, factors[i]);
      }
    }
    for (i64 i = 0; i < rows.count; ++i) {
      space_.totals[rows.first + i] +=
          to_weights(scores + i * kScoresStride, keys.count, shifts[i]);
    }
  }

  void bank(i64 group, Span block) const {
    const Keys seen = seen_[group];
    if (seen.end - seen.first <= op::kMostPlainAdditions || overlap(seen, block).count <= 0) return;
    const bool is_last = block.end() >= seen.end;
    if (!is_last && block.end() % op::kAdditionsInStretch != 0) return;
    const bool is_first = block.end() - seen.first <= op::kAdditionsInStretch;
    for (i64 row = rows_of(group).first; row < rows_of(group).end(); ++row) {
      const float peak = space_.peaks[row];
      if (!is_first && peak != space_.banked_peaks[row]) {
        const float factor = weight_beside(space_.banked_peaks[row], peak);
        space_.banked_totals[row] *= factor;
        scale(space_.banked_sums, row, factor);
      }
      space_.banked_peaks[row] = peak;
      float* sums = space_.sums + row * stride_;
      float* banked = space_.banked_sums + row * stride_;
      bank_line(sums, banked, stride_, is_first);
      bank_line(space_.totals + row, space_.banked_totals + row, 1, is_first);
      if (!is_last) continue;
      __builtin_memcpy(sums, banked, stride_ * sizeof(float));
      space_.totals[row] = space_.banked_totals[row];
    }
  }

  void scale(float* rows, i64 row, float factor) const {
    float* sums = rows + row * stride_;
    for (i64 j = 0; j < stride_; j += kLanes)
      store_floats(sums + j, load_floats(sums + j) * factor);
  }

  void normalize(i64 row) const {
    float total = space_.totals[row];
    if ((job_.nan_rows_are_zero && !(total > 0)) || (job_.masked_rows_are_zero && total == 0)) {
      __builtin_memset(space_.sums + row * stride_, 0, stride_ * sizeof(float));
      return;
    }
    if (job_.sink != nullptr && total > 0) {
      total += op::exp(job_.sink(job_.problem, batch_, queries_.first + row) - space_.peaks[row]);
    }
    scale(space_.sums, row, 1 / total);
  }

  const Attention& job_;
  i64 batch_;
  Span queries_;
  i64 groups_ = divide_up(queries_.count, kGroupQueries);
  i64 stride_ = round_up(job_.value_depth, kLanes);
  Workspace& space_;
  Keys seen_[kMostGroups];
};

// The thread that finishes a batch's last part joins them all, in their order.
void share_keys(const Attention& job, int threads, i64 most_parts) {
  float* const storage = laid_out_as<Workspace>(Workspaces(threads).of(0)).parts;
  int finished[kMostParts];
  __builtin_memset(finished, 0, job.batches * sizeof(int));
  take_turns(threads, job.batches * most_parts, 1, [&](void* workspace, i64 task) {
    const i64 batch = task / most_parts, part = task % most_parts;
    const Keys keys = job.visible_keys(job.problem, batch, {0, job.queries});
    const i64 count = op::max<i64>(keys.end - keys.first, 1);
    const i64 length = even_length(
        count, op::max(kKeysInPart, round_up(divide_up(count, most_parts), kKeysInPlace)),
        kKeysInPlace);
    const i64 parts = divide_up(count, length);
    if (part >= parts) return;
    QueryBlock block(job, workspace, batch, {0, job.queries});
    if (parts == 1) return block.solve();
    const i64 first = keys.first + part * length;
    block.solve_part({first, op::min(first + length, keys.end)},
                     storage + task * floats_in_part(job));
    if (__atomic_add_fetch(&finished[batch], 1, __ATOMIC_ACQ_REL) < parts) return;
    block.join_parts(storage + batch * most_parts * floats_in_part(job), parts);
  });
}

}  // namespace

void solve(const Attention& job) {
  if (job.batches == 0 || job.queries == 0) return;
  const int threads = threads_for(1.0 * job.batches * op::max<i64>(job.queries, 8) * job.keys *
                                  (job.depth + job.value_depth));
  const i64 most_parts =
      op::min(op::min(kMostParts, kFloatsForParts / floats_in_part(job)) / job.batches,
              divide_up(job.keys, kKeysInPart));
  if (job.queries <= kGroupQueries && most_parts > 1) return share_keys(job, threads, most_parts);

  const i64 shared = divide_up(job.queries, divide_up(threads, job.batches));
  const i64 length = even_length(job.queries, op::min(shared, kMostQueries), kGroupQueries);
  const i64 blocks = divide_up(job.queries, length);
  // The last queries go first, since under a causal mask they take longest.
  take_turns(threads, job.batches * blocks, 1, [&](void* workspace, i64 task) {
    const Span queries = span_at((blocks - 1 - task % blocks) * length, length, job.queries);
    QueryBlock(job, workspace, task / blocks, queries).solve();
  });
}

}  // namespace graphc::host
