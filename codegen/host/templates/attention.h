// Attention on the host, for the Problem of attention_tile.cuh. Scores exist for a few queries and
// a block of keys at a time.
#pragma once

#include "graphc/key_range.h"
#include "graphc/problem.h"

namespace graphc {
namespace host {

using Keys = KeyRange<i64>;

struct Attention {
  const void* problem;
  i64 batches;
  i64 queries, keys;
  i64 depth, value_depth;
  bool nan_rows_are_zero, masked_rows_are_zero;
  bool mask_is_finite;
  float least_seen_score;
  Operand q, k, v;
  // Those that some of the queries may see.
  Keys (*visible_keys)(const void* problem, i64 batch, Span queries);
  // Leaves out the keys at either end that the mask hides from all the queries.
  Keys (*without_hidden_ends)(const void* problem, i64 batch, Span queries, Keys keys);
  // Turns products into logits, in place.
  void (*score)(const void* problem, i64 batch, Span queries, Span keys, float* scores, i64 stride);
  Finish finish;
  float (*sink)(const void* problem, i64 batch, i64 query) = nullptr;
};

void solve(const Attention& attention);

template <typename Problem>
Keys visible_keys(const void* erased, i64 batch, Span queries) {
  const auto& problem = *static_cast<const Problem*>(erased);
  if constexpr (Problem::kBoundsKeys) {
    Keys seen = {problem.keys(), 0};
    for (i64 m = queries.first; m < queries.end(); ++m) {
      const Keys own = problem.visible_keys(batch, m);
      seen = {op::min(seen.first, own.first), op::max(seen.end, own.end)};
    }
    return seen;
  } else {
    return {0, problem.keys()};
  }
}

template <typename Problem>
Keys without_hidden_ends(const void* erased, i64 batch, Span queries, Keys keys) {
  if constexpr (Problem::kScansMask) {
    const Problem problem = *static_cast<const Problem*>(erased);
    constexpr i64 kPeriod = Problem::kRowsWithOneMask;
    const auto is_hidden = [&](i64 n) {
      for (i64 m = queries.end() - 1; m >= queries.first; m -= m % kPeriod + 1) {
        if (!problem.hides(batch, m, n)) return false;
      }
      return true;
    };
    while (!keys.is_empty() && is_hidden(keys.end - 1)) --keys.end;
    while (!keys.is_empty() && is_hidden(keys.first)) ++keys.first;
  }
  return keys;
}

template <typename Problem>
void score(const void* erased, i64 batch, Span queries, Span keys, float* scores, i64 stride) {
  const Problem problem = *static_cast<const Problem*>(erased);
  for (i64 m = queries.first; m < queries.end(); ++m, scores += stride) {
#pragma omp simd
    for (i64 j = 0; j < keys.count; ++j) {
      scores[j] = problem.score(batch, m, keys.first + j, scores[j]);
    }
  }
}

}  // namespace host

template <typename Problem>
void attention(const Problem& problem, i64 batches) {
  using namespace host;
  Attention job = {&problem,
                   batches,
                   problem.queries(),
                   problem.keys(),
                   Problem::kDepth,
                   Problem::kValueDepth,
                   Problem::kNanRowsAreZero,
                   Problem::kMaskedRowsAreZero,
                   Problem::kMaskIsFinite,
                   Problem::kLeastSeenScore,
                   operand<ReadQ, Problem>(),
                   operand<ReadK, Problem>(),
                   operand<ReadV, Problem>(),
                   visible_keys<Problem>,
                   without_hidden_ends<Problem>,
                   score<Problem>,
                   finish<Problem>};
  if constexpr (Problem::kHasSink) {
    job.sink = [](const void* erased, i64 batch, i64 query) {
      return static_cast<const Problem*>(erased)->sink(batch, query);
    };
  }
  solve(job);
}

}  // namespace graphc
