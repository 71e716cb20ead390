// Scaled dot-product attention and rotary position embedding.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

struct AttentionOptions {
  std::optional<double> scale;  // 1 / sqrt(head size) if absent
  Value mask;                   // bool (true attends) or additive; broadcasts to the scores
  // Query i attends keys up to i + causal_offset.
  std::optional<Size> causal_offset;
  double softcap = 0;  // if not 0, scores become softcap * tanh(score / softcap)
  // A query with every key masked gives zeros, as in PyTorch, instead of NaN.
  bool zero_masked_rows = false;
  // The score of one more key, whose value is zero. It broadcasts to [..., heads, queries].
  Value sink;
  // Changes the scores, before the cap and the masks.
  std::function<Value(Value)> rescore;
};

// The steps are in widened(the query's type).
struct Attended {
  Value result;
  Value scores;
  Value capped_scores;
  Value masked_scores;
  Value probabilities;
};

// query[..., heads, queries, E], key[..., kv heads, keys, E] and value[..., kv heads, keys, V].
// With fewer kv heads, each serves a run of consecutive query heads.
Attended attention(Builder& b, Value query, Value key, Value value,
                   const AttentionOptions& options);

// Between [batch, sequence, heads * E] and [batch, heads, sequence, E].
Value split_heads(Builder& b, Value x, Size heads);
Value merge_heads(Builder& b, Value x);

// Rotates pairs among the first 2 * P elements of x's last axis. `cos` and `sin` have a last axis
// of P and broadcast against x otherwise. A pair is (2i, 2i + 1) if interleaved, else (i, P + i).
Value rotary_embedding(Builder& b, Value x, Value cos, Value sin, bool interleaved);

}  // namespace graphc::ops
