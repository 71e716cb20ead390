// A thread takes a block of one head's queries. It packs a block of keys and values, and folds it
// into each query's running softmax.
#include "graphc/attention.h"

#include "graphc/threads.h"

namespace graphc::host {
namespace {

constexpr i64 kLargestHead = 256;
constexpr i64 kMostQueries = 256;
constexpr i64 kMostKeys = 256;
constexpr i64 kScoredQueries = 24;  // whose scores stay in the level 1 cache
constexpr i64 kScoresStride = kMostKeys + kPanel;

struct Workspace {
  float keys[kMostKeys * kLargestHead];
  float values[kMostKeys * kLargestHead];
  float copies[kMostKeys * kLargestHead];
  float query_copies[kMostQueries * kLargestHead];
  float sums[kMostQueries * kLargestHead];
  float scores[kScoredQueries * kScoresStride];
  float peaks[kMostQueries];
  float totals[kMostQueries];
  // Of rows that see many keys, relative to the peaks at the time.
  float banked_sums[kMostQueries * kLargestHead];
  float banked_peaks[kMostQueries];
  float banked_totals[kMostQueries];
  const float* queries[kMostQueries];
  const float* lines[kMostKeys];
};

// exp(x) for x <= 0. Weights too small to be normal floats are 0, since subnormals are slow.
GRAPHC_INLINE Floats weight_of(Floats x) {
  const Ints vanishes = x < -87.f;
  Ints power;
  const Floats fraction = exp_fraction(vanishes ? Floats{} : x, power);
  return vanishes ? Floats{} : fraction * __builtin_bit_cast(Floats, (power + 127) << 23);
}

float larger(float a, float b) {
  return a > b ? a : b;
}

class QueryBlock {
 public:
  QueryBlock(const Attention& job, void* workspace, i64 batch, Span queries)
      : job_(job), batch_(batch), queries_(queries), space_(laid_out_as<Workspace>(workspace)) {}

  void solve() const {
    job_.q.locate(job_.problem, batch_, queries_, {0, job_.depth}, space_.queries,
                  space_.query_copies);
    __builtin_memset(space_.sums, 0, queries_.count * stride_ * sizeof(float));
    for (i64 i = 0; i < queries_.count; ++i) {
      space_.peaks[i] = -op::infinity();
      space_.totals[i] = 0;
    }
    const i64 end = visible_to(queries_);
    for (i64 first = 0; first < end; first += kMostKeys) {
      const Span keys = span_at(first, kMostKeys, end);
      job_.k.locate(job_.problem, batch_, keys, {0, job_.depth}, space_.lines, space_.copies);
      pack_panels(space_.lines, true, keys.count, job_.depth, space_.keys);
      job_.v.locate(job_.problem, batch_, keys, {0, job_.value_depth}, space_.lines, space_.copies);
      pack_panels(space_.lines, false, job_.value_depth, keys.count, space_.values);
      for (i64 m = queries_.first; m < queries_.end(); m += kScoredQueries) {
        attend(span_at(m, kScoredQueries, queries_.end()), keys);
      }
      for (i64 i = 0; i < queries_.count && end > op::kMostPlainAdditions; ++i) bank(i, keys);
    }
    for (i64 i = 0; i < queries_.count && job_.keys > 0; ++i) normalize(i);
    job_.finish(job_.problem, batch_, queries_, {0, job_.value_depth}, space_.sums, stride_);
  }

 private:
  i64 visible_to(Span queries) const {
    return op::min(job_.visible_keys(job_.problem, batch_, queries.end() - 1), job_.keys);
  }

  void attend(Span queries, Span keys) const {
    const i64 seen = op::min(visible_to(queries) - keys.first, keys.count);
    if (seen <= 0) return;
    const i64 row = queries.first - queries_.first;
    for (Span group = {}; group.end() < seen;) {
      group = groups_at(group.end(), kGroup, seen);
      const Panels b = {space_.keys + group.first * job_.depth, job_.depth * kPanel, group.count,
                        job_.depth};
      multiply({space_.queries + row, queries.count, job_.depth, b, space_.scores + group.first,
                kScoresStride});
    }
    job_.score(job_.problem, batch_, queries, {keys.first, seen}, space_.scores, kScoresStride);
    const float* weights[kScoredQueries];
    for (i64 i = 0; i < queries.count; ++i) {
      weights[i] = space_.scores + i * kScoresStride;
      absorb(row + i, space_.scores + i * kScoresStride, seen, keys.first > 0);
    }
    for (Span group = {}; group.end() < job_.value_depth;) {
      group = groups_at(group.end(), kGroup, job_.value_depth);
      const Panels b = {space_.values + group.first * keys.count, keys.count * kPanel, group.count,
                        seen};
      multiply({weights, queries.count, seen, b, space_.sums + row * stride_ + group.first, stride_,
                true});
    }
  }

  // Turns a row of logits into weights. One of NaN or +inf makes the total NaN for good.
  void absorb(i64 row, float* scores, i64 count, bool has_past) const {
    store_floats(scores + count, Floats{} - op::infinity());
    const float old_peak = space_.peaks[row];
    Floats peaks = Floats{} + old_peak;
    for (i64 j = 0; j < count; j += kLanes) {
      const Floats some = load_floats(scores + j);
      peaks = some > peaks ? some : peaks;
    }
    const float peak = space_.peaks[row] = reduce_lanes<larger>(Vec<float, kLanes>{peaks});
    const float shift = peak == -op::infinity() ? 0 : peak;
    if (has_past && peak != old_peak) {
      const float factor = weight_of(Floats{} + (old_peak - shift))[0];
      space_.totals[row] *= factor;
      scale(space_.sums, row, factor);
    }
    Floats totals = {};
    for (i64 j = 0; j < count; j += kLanes) {
      const Floats weights = weight_of(load_floats(scores + j) - shift);
      store_floats(scores + j, weights);
      totals += weights;
    }
    space_.totals[row] += reduce_lanes<op::add<float>>(Vec<float, kLanes>{totals});
  }

  // Goes by the row's own keys, so that the rows beside it change nothing.
  void bank(i64 row, Span keys) const {
    const i64 end = visible_to({queries_.first + row, 1});
    const bool is_last = keys.end() >= end;
    if (end <= op::kMostPlainAdditions || keys.first >= end) return;
    if (!is_last && keys.end() % op::kAdditionsInStretch != 0) return;
    const bool is_first = keys.end() == op::kAdditionsInStretch;
    const float peak = space_.peaks[row];
    if (!is_first && peak != space_.banked_peaks[row]) {
      const float factor = weight_of(Floats{} + (space_.banked_peaks[row] - peak))[0];
      space_.banked_totals[row] *= factor;
      scale(space_.banked_sums, row, factor);
    }
    space_.banked_peaks[row] = peak;
    float* sums = space_.sums + row * stride_;
    float* banked = space_.banked_sums + row * stride_;
    bank_line(sums, banked, stride_, is_first);
    bank_line(space_.totals + row, space_.banked_totals + row, 1, is_first);
    if (!is_last) return;
    __builtin_memcpy(sums, banked, stride_ * sizeof(float));
    space_.totals[row] = space_.banked_totals[row];
  }

  void scale(float* rows, i64 row, float factor) const {
    float* sums = rows + row * stride_;
    for (i64 j = 0; j < stride_; j += kLanes)
      store_floats(sums + j, load_floats(sums + j) * factor);
  }

  void normalize(i64 row) const {
    const float total = space_.totals[row];
    if ((job_.nan_rows_are_zero && !(total > 0)) || (job_.masked_rows_are_zero && total == 0)) {
      __builtin_memset(space_.sums + row * stride_, 0, stride_ * sizeof(float));
    } else {
      scale(space_.sums, row, 1 / total);
    }
  }

  const Attention& job_;
  i64 batch_;
  Span queries_;
  i64 stride_ = round_up(job_.value_depth, kLanes);
  Workspace& space_;
};

}  // namespace

void solve(const Attention& job) {
  if (job.batches == 0 || job.queries == 0) return;
  const int threads = threads_for(1.0 * job.batches * op::max<i64>(job.queries, 8) * job.keys *
                                  (job.depth + job.value_depth));
  const i64 shared = divide_up(job.queries, divide_up(threads, job.batches));
  const i64 length = even_length(
      job.queries, op::min(shared, kMostQueries / kScoredQueries * kScoredQueries), kScoredQueries);
  const i64 blocks = divide_up(job.queries, length);
  take_turns(threads, job.batches * blocks, 1, [&](void* workspace, i64 task) {
    QueryBlock(job, workspace, task / blocks, span_at(task % blocks * length, length, job.queries))
        .solve();
  });
}

}  // namespace graphc::host
