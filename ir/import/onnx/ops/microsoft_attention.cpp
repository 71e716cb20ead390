// The attention operators that ONNX Runtime's optimizer and its LLM exporters write.
#include "core/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

struct Heads {
  Value query;
  Value key;
  Value value;
};

std::optional<double> scale_of(const Call& n) {
  const double scale = n.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// Which keys count, as bool [batch, 1, 1 or queries, keys]. A vector holds each row's length, and
// may go on with each row's start.
Value valid_keys(Builder& b, Value mask, Size batch, Size keys) {
  if (mask.rank() == 2) return b.reshape(b.less(0, mask), {mask.size(0), 1, 1, mask.size(1)});
  if (mask.rank() == 3) return b.unsqueeze(b.less(0, mask), 1);
  ops::expect_rank(mask, 1, "a mask that is not [batch, keys] or [batch, queries, keys]");
  const bool has_starts = mask.size(0) == 2 * batch;
  const Value bounds = b.reshape(mask, {has_starts ? 2 : 1, batch, 1, 1, 1});
  const Value positions = b.iota({keys}, 0, mask.dtype());
  const Value before_end = b.less(positions, ops::pick(b, bounds, 0, 0));
  if (!has_starts) return before_end;
  return b.binary(Op::kAnd, before_end, b.less_equal(ops::pick(b, bounds, 0, 1), positions));
}

// These operators add a large negative number to a masked score, instead of removing the key.
Value attend(Builder& b, const Call& n, const Heads& heads, Value mask, Value bias) {
  const Size keys = heads.key.size(2);
  ops::AttentionOptions options{scale_of(n), bias};
  if (mask) {
    const DType dtype = ops::widened(heads.query.dtype());
    const Value valid = valid_keys(b, mask, heads.query.size(0), keys);
    const Value penalty = b.select(valid, 0, b.fill(dtype, n.real("mask_filter_value", -10000)));
    options.mask = bias ? b.add(penalty, b.cast(bias, dtype)) : penalty;
  }
  if (n.flag("unidirectional")) options.causal_offset = keys - heads.query.size(2);
  return ops::merge_heads(b,
                          ops::attention(b, heads.query, heads.key, heads.value, options).result);
}

Items attention(Builder& b, const Call& n) {
  n.refuse_flag("do_rotary");
  n.refuse_flag("past_present_share_buffer");
  const Value projected = ops::gemm(b, n.input(0), n.input(1), n.optional(2));
  Shape widths = n.shape("qkv_hidden_sizes");
  if (widths.size() != 3) widths.assign(3, floor_div(projected.size(-1), 3));
  std::vector<Value> parts = ops::split(b, projected, -1, widths);
  for (Value& part : parts) part = ops::split_heads(b, part, n.integer("num_heads"));
  if (const Value past = n.optional(4)) {
    for (const int i : {0, 1}) parts[i + 1] = after_past(b, ops::pick(b, past, 0, i), parts[i + 1]);
  }
  Items results = {attend(b, n, {parts[0], parts[1], parts[2]}, n.optional(3), n.optional(5))};
  if (n.wants(1)) results.emplace_back(ops::stack(b, {parts[1], parts[2]}, 0));
  return results;
}

// Query, key and value arrive apart, packed on an axis before the last, or already in heads.
Heads unpacked_heads(Builder& b, const Call& n) {
  std::vector<Value> parts;
  for (size_t i = 0; parts.size() < 3; ++i) {
    const Value x = n.input(i);
    if (x.rank() != 5) {
      parts.push_back(x);
      continue;
    }
    for (int64_t j = 0, count = 3 - std::ssize(parts); j < count; ++j) {
      parts.push_back(ops::flatten(b, ops::pick(b, x, 3, j), 2, 3));
    }
  }
  Size start = 0;
  for (Value& part : parts) {
    if (part.rank() == 4) continue;
    if (const Value bias = n.optional(3)) {
      part = b.add(part, b.slice(bias, 0, start, start + part.size(-1)));
    }
    start += part.size(-1);
    part = ops::split_heads(b, part, n.integer("num_heads"));
  }
  return {parts[0], parts[1], parts[2]};
}

Items multi_head_attention(Builder& b, const Call& n) {
  n.refuse_input(8, "past_sequence_length");
  n.refuse_input(9, "cache_indirection");
  Heads heads = unpacked_heads(b, n);
  heads.key = after_past(b, n.optional(6), heads.key);
  heads.value = after_past(b, n.optional(7), heads.value);
  return {attend(b, n, heads, n.optional(4), n.optional(5)), heads.key, heads.value};
}

// x[batch, heads, sequence, E] at positions[batch, sequence].
Value rotated(Builder& b, Value x, Value positions, Value cos, Value sin, bool interleaved) {
  const Value cos_rows = b.unsqueeze(b.take(cos, positions, 0), -3);
  const Value sin_rows = b.unsqueeze(b.take(sin, positions, 0), -3);
  return ops::rotary_embedding(b, x, cos_rows, sin_rows, interleaved);
}

Value rotary_embedding(Builder& b, const Call& n) {
  n.refuse_flag("is_packed_batching");
  if (n.real("scale", 1) != 1) throw InputError("attribute 'scale' is not supported");
  const int64_t width = n.integer("rotary_embedding_dim", 0);
  const Size pairs = width > 0 ? width / 2 : n.input(2).size(1);
  Value x = n.input(0);
  if (x.rank() == 3) {
    const int64_t heads = n.integer("num_heads", 0);
    x = ops::split_heads(b, x, heads > 0 ? heads : floor_div(x.size(2), 2 * pairs));
  }
  // A single position is that of the first token.
  Value positions = n.input(1);
  if (positions.rank() < 2) positions = b.add(positions, b.iota({x.size(2)}, 0, positions.dtype()));
  const Value cos = b.slice(n.input(2), 1, 0, pairs);
  x = rotated(b, x, positions, cos, b.slice(n.input(3), 1, 0, pairs), n.flag("interleaved"));
  return n.input(0).rank() == 3 ? ops::merge_heads(b, x) : x;
}

Heads grouped_heads(Builder& b, const Call& n) {
  const int64_t heads = n.integer("num_heads");
  const int64_t kv_heads = n.integer("kv_num_heads");
  if (n.optional(1)) {
    return {ops::split_heads(b, n.input(0), heads), ops::split_heads(b, n.input(1), kv_heads),
            ops::split_heads(b, n.input(2), kv_heads)};
  }
  const Value packed = ops::split_heads(b, n.input(0), heads + 2 * kv_heads);
  const std::vector<Value> parts = ops::split(b, packed, 1, {heads, kv_heads, kv_heads});
  return {parts[0], parts[1], parts[2]};
}

// Each row of the cache holds `filled` old entries, then the new ones, then zeros.
Value written_cache(Builder& b, Value past, Value fresh, Value filled, Size capacity) {
  Shape shape = fresh.shape();
  shape[2] = capacity;
  const Value slots = b.sub(b.iota({capacity, 1}, 0, filled.dtype()), filled);
  const Value sources = ops::clip(b, slots, 0, fresh.size(2) - 1);
  const Value entries = b.gather(fresh, {sources}, {0, 1, attr::Indexing::kIndexed, 3}, shape);
  const Value written = b.select(b.equal(slots, sources), entries, 0);
  if (!past) return written;
  const Value old = b.pad(past, Shape(4, 0), {0, 0, capacity - past.size(2), 0},
                          Scalar::from_int(past.dtype(), 0));
  return b.select(b.less(slots, 0), b.reshape(old, shape), written);
}

// A sink is one more key, with a given score and a value of zero. It scales the result by the share
// of the softmax that the real keys keep.
Value with_sink(Builder& b, const ops::Attended& steps, Value sink) {
  const Value scores = steps.masked_scores;
  const Value total = ops::log_sum_exp(b, scores, {-1}, true);
  const Value share = b.unary(Op::kSigmoid, b.sub(total, b.cast(sink, scores.dtype())));
  return b.cast(b.mul(ops::widen(b, steps.result), share), steps.result.dtype());
}

Items group_query_attention(Builder& b, const Call& n) {
  if (n.items().size() > 12) throw InputError("quantized caches are not supported");
  Heads heads = grouped_heads(b, n);
  const Size batch = heads.query.size(0);
  const Size queries = heads.query.size(2);
  const Size total = n.size(6, kNotNegative);
  // A first prompt may be padded on the right, so its rows start at 0 whatever their lengths.
  const Value lengths = b.add(b.reshape(n.input(5), {batch, 1, 1, 1}), 1);
  const Value filled = b.mul(b.sub(lengths, queries), 1 - is_equal(total, queries));
  const Value positions = b.add(filled, b.iota({queries, 1}, 0, filled.dtype()));

  if (n.flag("do_rotary")) {
    const Value at = n.optional(9) ? n.input(9) : b.reshape(positions, {batch, queries});
    for (Value* x : {&heads.query, &heads.key}) {
      *x = rotated(b, *x, at, n.input(7), n.input(8), n.flag("rotary_interleaved"));
    }
  }
  const Size capacity = n.optional(3) ? max(n.input(3).size(2), total) : total;
  const Value keys = written_cache(b, n.optional(3), heads.key, filled, capacity);
  const Value values = written_cache(b, n.optional(4), heads.value, filled, capacity);

  ops::AttentionOptions options{scale_of(n), n.optional(10)};
  options.softcap = n.real("softcap", 0);
  const Value behind = b.sub(positions, b.iota({total}, 0, positions.dtype()));
  restrict_mask(b, options.mask, b.less_equal(0, behind));
  if (const int64_t window = n.integer("local_window_size", -1); window > 0) {
    restrict_mask(b, options.mask, b.less(behind, window));
  }
  const Value live_keys = b.narrow(keys, 2, 0, total);
  const ops::Attended steps =
      ops::attention(b, heads.query, live_keys, b.narrow(values, 2, 0, total), options);
  Value result = steps.result;
  if (n.optional(11)) {
    result = with_sink(b, steps, b.reshape(n.input(11), {heads.query.size(1), 1, 1}));
  } else if (n.integer("smooth_softmax", 0) > 0) {
    result = with_sink(b, steps, b.fill(result.dtype(), 0));
  }
  return {ops::merge_heads(b, result), keys, values};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", 1, attention, "no do_rotary, shared buffer or 4-D mask"},
    {"com.microsoft.GroupQueryAttention", 1, group_query_attention,
     "no quantized cache or score output"},
    {"com.microsoft.MultiHeadAttention", 1, multi_head_attention,
     "no shared buffer, beam indirection or score output"},
    {"com.microsoft.RotaryEmbedding", 1, rotary_embedding, "no packed batches or scale"},
};

}  // namespace

Operators microsoft_attention_operators() {
  return kOperators;
}

}  // namespace graphc::onnx
