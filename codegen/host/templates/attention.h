// Attention on the host, for the Problem of attention_tile.cuh. Scores exist for a few queries and
// a block of keys at a time.
#pragma once

#include "graphc/problem.h"

namespace graphc {
namespace host {

struct Attention {
  const void* problem;
  i64 batches;
  i64 queries, keys;
  i64 depth, value_depth;
  bool nan_rows_are_zero, masked_rows_are_zero;
  Operand q, k, v;
  i64 (*visible_keys)(const void* problem, i64 batch, i64 query);
  // Turns products into logits, in place.
  void (*score)(const void* problem, i64 batch, Span queries, Span keys, float* scores, i64 stride);
  Finish finish;
};

void solve(const Attention& attention);

template <typename Problem>
i64 visible_keys(const void* problem, i64 batch, i64 query) {
  return static_cast<const Problem*>(problem)->visible_keys(batch, query);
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
  solve(Attention{&problem, batches, problem.queries(), problem.keys(), Problem::kDepth,
                  Problem::kValueDepth, Problem::kNanRowsAreZero, Problem::kMaskedRowsAreZero,
                  operand<ReadQ, Problem>(), operand<ReadK, Problem>(), operand<ReadV, Problem>(),
                  visible_keys<Problem>, score<Problem>, finish<Problem>});
}

}  // namespace graphc
