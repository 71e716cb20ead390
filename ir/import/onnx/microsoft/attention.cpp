// The attention operators that ONNX Runtime's optimizer writes.
#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantization.h"

namespace graphc::onnx {
namespace {

struct Heads {
  Value query;
  Value key;
  Value value;
};

// Which keys count, as bool [batch, 1, 1 or queries, keys]. A vector holds each row's length, and
// may go on with each row's start, or with the offsets of a packed batch, which change nothing.
Value valid_keys(Builder& b, Value mask, Size batch, Size keys) {
  if (mask.rank() == 2) return b.reshape(b.less(0, mask), {mask.size(0), 1, 1, mask.size(1)});
  if (mask.rank() == 3) return b.unsqueeze(b.less(0, mask), 1);
  ops::expect_rank(mask, 1, "a mask that is not [batch, keys] or [batch, queries, keys]");
  const Size has_starts = is_equal(mask.size(0), 2 * batch);
  const Size others = max(is_equal(mask.size(0), batch), is_equal(mask.size(0), 3 * batch + 2));
  b.require(max(has_starts, others),
            "a mask of one axis needs batch, 2 * batch or 3 * batch + 2 entries");
  const auto bounds = [&](Size first) {
    return b.reshape(b.narrow(mask, 0, first, batch), {batch, 1, 1, 1});
  };
  const Value positions = b.iota({keys}, 0, mask.dtype());
  const Value before_end = b.less(positions, bounds(0));
  if (has_starts == 0 || mask.size(0) == batch) return before_end;
  const Value starts = b.mul(bounds(has_starts * batch), has_starts);
  return b.binary(Op::kAnd, before_end, b.less_equal(starts, positions));
}

// These operators add a large negative number to a masked score, instead of removing the key.
Value attend(Builder& b, const Call& n, const Heads& heads, Value mask, Value bias) {
  const Size keys = heads.key.size(2);
  ops::AttentionOptions options{attention_scale(n), bias};
  const double masked = n.real("mask_filter_value", -10000);
  if (mask) {
    const DType dtype = ops::widened(heads.query.dtype());
    const Value valid = valid_keys(b, mask, heads.query.size(0), keys);
    const Value penalty = b.select(valid, 0, b.fill(dtype, masked));
    options.mask = bias ? b.add(penalty, b.cast(bias, dtype)) : penalty;
  }
  if (n.flag("unidirectional")) options.causal_offset = keys - heads.query.size(2);
  return ops::merge_heads(b,
                          ops::attention(b, heads.query, heads.key, heads.value, options).result);
}

// `projected` holds the queries, keys and values side by side.
Items attend_projected(Builder& b, const Call& n, Value projected, Value mask, Value past,
                       Value bias) {
  n.refuse_flag("do_rotary");
  n.refuse_flag("past_present_share_buffer");
  Shape widths = n.shape("qkv_hidden_sizes");
  if (widths.size() != 3) widths.assign(3, floor_div(projected.size(-1), 3));
  std::vector<Value> parts = ops::split(b, projected, -1, widths);
  for (Value& part : parts) part = ops::split_heads(b, part, n.integer("num_heads"));
  if (past) {
    for (const int i : {0, 1}) parts[i + 1] = after_past(b, ops::pick(b, past, 0, i), parts[i + 1]);
  }
  Items results = {attend(b, n, {parts[0], parts[1], parts[2]}, mask, bias)};
  if (n.wants(1)) results.emplace_back(ops::stack(b, {parts[1], parts[2]}, 0));
  return results;
}

Items attention(Builder& b, const Call& n) {
  // These two serve what is refused.
  n.ignore({"rotary_embedding_dim"});
  n.ignore_input(6);
  const Value projected = ops::gemm(b, n.input(0), n.input(1), n.optional(2));
  return attend_projected(b, n, projected, n.optional(3), n.optional(4), n.optional(5));
}

Items quantized_attention(Builder& b, const Call& n) {
  const Value sums = integer_matmul(b, n.input(0), n.optional(6), n.input(1), n.optional(7));
  const Value projected = ops::dequantize(b, sums, b.mul(n.input(3), n.input(4)), {});
  return attend_projected(b, n, b.add(projected, n.input(2)), n.optional(5), n.optional(8), {});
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

Value rotary_embedding(Builder& b, const Call& n) {
  n.refuse_flag("is_packed_batching");
  if (n.real("scale", 1) != 1) throw InputError("attribute 'scale' is not supported");
  const int64_t width = n.integer("rotary_embedding_dim", 0);
  const Size pairs = width > 0 ? width / 2 : n.input(2).size(1);
  Value x = n.input(0);
  const int64_t heads = n.integer("num_heads", 0);
  if (x.rank() == 3) {
    x = ops::split_heads(b, x, heads > 0 ? heads : floor_div(x.size(2), 2 * pairs));
  }
  // A single position is that of the first token.
  Value positions = n.input(1);
  if (positions.rank() < 2) positions = b.add(positions, b.iota({x.size(2)}, 0, positions.dtype()));
  const Value cos = b.slice(n.input(2), 1, 0, pairs);
  x = rotated(b, x, positions, cos, b.slice(n.input(3), 1, 0, pairs), n.flag("interleaved"));
  return n.input(0).rank() == 3 ? ops::merge_heads(b, x) : x;
}

constexpr Operator kAttentionOperators[] = {
    {"com.microsoft.Attention", 1, attention, "no do_rotary, shared buffer or 4-D mask"},
    {"com.microsoft.MultiHeadAttention", 1, multi_head_attention,
     "no shared buffer, beam indirection or score output"},
    {"com.microsoft.QAttention", 1, quantized_attention, "no do_rotary, shared buffer or 4-D mask"},
    {"com.microsoft.RotaryEmbedding", 1, rotary_embedding, "no packed batches or scale"},
};

}  // namespace

std::optional<double> attention_scale(const Call& n) {
  const double scale = n.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Value rotated(Builder& b, Value x, Value positions, Value cos, Value sin, bool interleaved) {
  const Value cos_rows = b.unsqueeze(b.take(cos, positions, 0), -3);
  const Value sin_rows = b.unsqueeze(b.take(sin, positions, 0), -3);
  return ops::rotary_embedding(b, x, cos_rows, sin_rows, interleaved);
}

Operators microsoft_attention_operators() {
  return kAttentionOperators;
}

}  // namespace graphc::onnx
