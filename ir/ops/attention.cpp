#include "ir/ops/attention.h"

#include <cmath>
#include <limits>

#include "core/support/error.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::ops {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Keys or values with one head for each query head.
Value for_query_heads(Builder& b, Value x, Value query) {
  if (x.rank() < 3 || query.rank() < 3) return x;
  const Size heads = query.size(-3);
  if (x.size(-3) == heads || x.size(-3) == Size(1) || heads == Size(1)) return x;
  const Size group = floor_div(heads, x.size(-3));
  b.unify(group * x.size(-3), heads, "the query heads and a multiple of the key heads");
  return repeat_interleave(b, x, -3, group);
}

Value scaled_scores(Builder& b, Value query, Value key, std::optional<double> scale) {
  const Value keys = transpose_matrices(b, for_query_heads(b, key, query));
  const Value products = b.matmul(query, keys, widened(query.dtype()));
  if (const auto head_size = query.size(-1).constant(); head_size && !scale) {
    scale = 1 / std::sqrt(static_cast<double>(*head_size));
  }
  if (scale) return scaled(b, products, *scale);
  return b.mul(products, b.unary(Op::kRsqrt, b.size_scalar(query.size(-1), products.dtype())));
}

Value softmax_beside_sink(Builder& b, Value logits, Value sink) {
  const Value peak = b.reduce(Op::kMax, logits, {-1});
  const Value weights = b.unary(Op::kExp, b.sub(logits, b.unsqueeze(peak, -1)));
  const Value beside = b.unary(Op::kExp, b.sub(b.cast(sink, logits.dtype()), peak));
  return b.div(weights, b.unsqueeze(b.add(b.reduce(Op::kAdd, weights, {-1}), beside), -1));
}

Value both(Builder& b, Value first, Value second) {
  return first && second ? b.binary(Op::kAnd, first, second) : first ? first : second;
}

}  // namespace

Attended attention(Builder& b, Value query, Value key, Value value,
                   const AttentionOptions& options) {
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2) {
    throw InputError("queries, keys and values need a sequence axis and a feature axis");
  }
  Attended steps;
  steps.scores = scaled_scores(b, query, key, options.scale);
  const Shape shape = steps.scores.shape();

  const bool additive = options.mask && options.mask.dtype() != DType::kBool;
  Value allowed = additive ? Value{} : options.mask;
  if (options.causal_offset) {
    const Value ahead = b.index_tensor({query.size(-2), key.size(-2)},
                                       [](const Shape& at) { return at[1] - at[0]; });
    allowed = both(b, allowed, b.less_equal(ahead, *options.causal_offset));
  }
  Value logits = options.rescore ? options.rescore(steps.scores) : steps.scores;
  if (options.softcap != 0) {
    logits = b.mul(b.unary(Op::kTanh, b.div(logits, options.softcap)), options.softcap);
  }
  steps.capped_scores = logits;
  if (additive) logits = b.add(logits, b.broadcast_to(b.cast(options.mask, logits.dtype()), shape));
  if (allowed) logits = b.select(b.broadcast_to(allowed, shape), logits, kMasked);
  steps.masked_scores = logits;
  steps.probabilities =
      options.sink ? softmax_beside_sink(b, logits, options.sink) : softmax(b, logits, -1);
  if (options.zero_masked_rows && options.mask) {
    const Value is_empty = all(b, b.equal(logits, kMasked), {-1}, true);
    steps.probabilities = b.select(is_empty, 0, steps.probabilities);
  }
  const Value weights = b.cast(steps.probabilities, value.dtype());
  steps.result = b.cast(b.matmul(weights, for_query_heads(b, value, query)), query.dtype());
  return steps;
}

Value split_heads(Builder& b, Value x, Size heads) {
  expect_rank(x, 3, "a tensor of packed heads");
  b.require(is_less(0, heads), "the number of heads must be positive");
  const Shape shape = {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)};
  return b.transpose(b.reshape(x, shape), {0, 2, 1, 3});
}

Value merge_heads(Builder& b, Value x) {
  return flatten(b, b.transpose(x, {0, 2, 1, 3}), 2, 3);
}

Value rotary_embedding(Builder& b, Value x, Value cos, Value sin, bool interleaved) {
  const Size pairs = cos.size(-1);
  b.require(is_less_equal(2 * pairs, x.size(-1)), "the rotated part must fit in a head");
  // A pair gets an axis of its own, so that each element's partner is a flip away.
  const int pair_axis = interleaved ? -1 : -2;
  const Shape leading(x.shape().begin(), x.shape().end() - 1);
  const Shape paired = joined(leading, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Value own = widen(b, b.reshape(b.narrow(x, -1, 0, 2 * pairs), paired));
  const auto factor = [&](Value table) {
    return b.broadcast_to(b.unsqueeze(b.cast(table, own.dtype()), pair_axis), paired);
  };
  const Value signs = b.index_tensor(
      paired, [&](const Shape& at) { return 2 * at[at.size() + pair_axis] - 1; }, own.dtype());
  const Value straight = b.mul(own, factor(cos));
  const Value signed_sin = b.mul(factor(sin), signs);
  const Value turned = b.add(straight, b.mul(flip(b, own, {pair_axis}), signed_sin));
  const Value rotated = b.cast(flatten(b, turned, -2, -1), x.dtype());
  if (2 * pairs == x.size(-1)) return rotated;
  return b.concat({rotated, b.narrow(x, -1, 2 * pairs, x.size(-1) - 2 * pairs)}, -1);
}

}  // namespace graphc::ops
