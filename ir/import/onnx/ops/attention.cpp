// The default domain's attention operators.
#include <algorithm>
#include <limits>

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

Value in_heads(Builder& b, const Call& n, size_t input, std::string_view heads) {
  const Value x = n.input(input);
  if (x.rank() == 3) return ops::split_heads(b, x, n.integer(heads));
  ops::expect_rank(x, 4, "a query, key or value");
  n.ignore({heads});  // the shape has them
  return x;
}

// A mask may leave out the last keys.
Value padded_mask(Builder& b, Value mask, Size keys) {
  if (!mask || mask.rank() == 0 || mask.size(-1) == keys) return mask;
  const Shape none(mask.rank(), 0);
  Shape high = none;
  high.back() = max(keys - mask.size(-1), 0);
  return b.pad(mask, none, high, Scalar::lowest(mask.dtype()));
}

void apply_limits(Builder& b, const Call& n, Size queries, Size keys,
                  ops::AttentionOptions& options) {
  const Size past = n.optional(4) ? n.input(4).size(2) : 0;
  const bool causal = n.flag("is_causal");
  const int64_t left = n.integer("left_window_size", -1);
  int64_t right = n.integer("right_window_size", -1);
  if (causal) right = 0;
  const Value lengths = n.optional(6);
  if (!lengths && left < 0) {
    if (right >= 0) options.causal_offset = past + right;
    return;
  }
  Value offset = b.size_scalar(past);
  if (lengths) {
    const Value valid = b.reshape(lengths, {lengths.size(0), 1, 1, 1});
    restrict_mask(b, options.mask, b.less(b.iota({keys}, 0), valid));
    if (!n.optional(4)) offset = b.sub(valid, queries);
  }
  const auto ahead_of_row = [](const Shape& at) { return at[1] - at[0]; };
  const Value ahead = b.sub(b.index_tensor({queries, keys}, ahead_of_row), offset);
  if (right >= 0) restrict_mask(b, options.mask, b.less_equal(ahead, right));
  if (left >= 0) restrict_mask(b, options.mask, b.less_equal(-left, ahead));
}

Items attention(Builder& b, const Call& n) {
  const Value query = in_heads(b, n, 0, "q_num_heads");
  const Value key = after_past(b, n.optional(4), in_heads(b, n, 1, "kv_num_heads"));
  const Value value = after_past(b, n.optional(5), in_heads(b, n, 2, "kv_num_heads"));
  ops::AttentionOptions options;
  options.scale = n.optional_real("scale");
  options.mask = padded_mask(b, n.optional(3), key.size(2));
  options.softcap = std::max(n.real("softcap", 0), 0.0);
  options.zero_masked_rows = true;
  n.ignore({"softmax_precision"});  // it is never below f32
  apply_limits(b, n, query.size(2), key.size(2), options);
  const ops::Attended steps = ops::attention(b, query, key, value, options);

  Items results = {n.input(0).rank() == 3 ? ops::merge_heads(b, steps.result) : steps.result, key,
                   value};
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  if (!n.wants(3)) return results;
  Value stages[] = {steps.scores, steps.capped_scores, steps.masked_scores, steps.probabilities};
  // Stage 1 first meant the masked scores. Without a softcap, that is all that a model can want.
  if (n.opset() < 25 && options.softcap == 0) stages[1] = steps.masked_scores;
  if (stage < 0 || stage > 3) throw InputError("qk_matmul_output_mode must be from 0 to 3");
  results.emplace_back(b.cast(stages[stage], query.dtype()));
  return results;
}

Value rotary_embedding(Builder& b, const Call& n) {
  const Value x = in_heads(b, n, 0, "num_heads");
  const int64_t rotated = n.integer("rotary_embedding_dim", 0);
  const Size pairs = floor_div(rotated > 0 ? rotated : x.size(3), 2);
  const auto table = [&](size_t input) {
    const Value rows = n.optional(3) ? b.take(n.input(input), n.input(3), 0) : n.input(input);
    b.require(is_less_equal(pairs, rows.size(-1)), "the caches need an entry for each pair");
    return b.unsqueeze(b.narrow(rows, -1, 0, pairs), -3);
  };
  const Value cos = table(1);
  const Value result = ops::rotary_embedding(b, x, cos, table(2), n.flag("interleaved"));
  return n.input(0).rank() == 3 ? ops::merge_heads(b, result) : result;
}

// Each head keeps a matrix [key features, value features], which every token updates and reads.
Items linear_attention(Builder& b, const Call& n) {
  const int64_t key_heads = n.integer("kv_num_heads");
  const int64_t query_heads = n.integer("q_num_heads");
  const int64_t heads = std::max(key_heads, n.integer("v_num_heads", 0));
  const auto split = [&](size_t i, Size count) {
    return n.optional(i) ? ops::split_heads(b, b.cast(n.input(i), DType::kF32), count) : Value{};
  };
  const auto widened_to = [&](Value x, int64_t count) {
    return ops::repeat_interleave(b, x, 1, floor_div(count, x.size(1)));
  };
  const Value queries = widened_to(split(0, query_heads), std::max(heads, query_heads));
  const Value keys = widened_to(split(1, key_heads), heads);
  const Value values = split(2, heads);
  n.ignore({"chunk_size"});  // a hint for speed
  const auto [gated, delta] =
      n.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                      {"gated", {true, false}},
                                                      {"delta", {false, true}},
                                                      {"linear", {false, false}}});
  const Value decays = gated ? split(4, heads) : Value{};
  const Value rates = delta && n.optional(5) ? split(5, n.input(5).size(-1)) : Value{};
  const DType state_type = n.input(n.optional(3) ? 3 : 0).dtype();

  const auto step = [&](Size token, const std::vector<Value>& carried) {
    const auto row = [&](Value x) { return b.narrow(x, 2, token, 1); };
    const auto column = [&](Value x) { return b.move_axis(row(x), 2, 3); };
    Value state = decays ? b.mul(carried[0], b.unary(Op::kExp, column(decays))) : carried[0];
    Value update = row(values);
    if (rates) update = b.mul(b.sub(update, b.matmul(row(keys), state)), row(rates));
    state = b.add(state, b.mul(column(keys), update));
    const Value read = b.matmul(row(queries), widened_to(state, std::max(heads, query_heads)));
    std::vector results = {state, b.squeeze(read, 2)};
    if (n.wants(2)) results.push_back(b.cast(state, state_type));
    return results;
  };
  const Shape shape = {keys.size(0), heads, keys.size(3), values.size(3)};
  const Value start = n.optional(3) ? b.reshape(b.cast(n.input(3), DType::kF32), shape)
                                    : b.fill(DType::kF32, 0, shape);
  const std::vector<Value> last = b.for_loop(keys.size(2), {start}, step);

  const double scale = n.real("scale", 0);
  const Value factor = scale != 0 ? b.fill(DType::kF32, scale)
                                  : b.unary(Op::kRsqrt, b.size_scalar(keys.size(3), DType::kF32));
  const Value output = ops::flatten(b, b.move_axis(b.mul(last[1], factor), 0, 1), 2, 3);
  Items results = {b.cast(output, n.input(0).dtype()), b.cast(last[0], state_type)};
  if (n.wants(2)) results.emplace_back(b.move_axis(last[2], 0, 1));
  return results;
}

constexpr Operator kAttentionOperators[] = {
    {"Attention", 23, attention},
    {"LinearAttention", 27, linear_attention, "a loop over the tokens"},
    {"RotaryEmbedding", 23, rotary_embedding},
};

}  // namespace

void restrict_mask(Builder& b, Value& mask, Value allowed) {
  if (!mask) {
    mask = allowed;
  } else if (mask.dtype() == DType::kBool) {
    mask = b.binary(Op::kAnd, mask, allowed);
  } else {
    mask = b.select(allowed, is_float(mask.dtype()) ? mask : b.cast(mask, DType::kF32), kMasked);
  }
}

Value after_past(Builder& b, Value past, Value current) {
  return past ? b.concat({past, current}, 2) : current;
}

Operators attention_operators() {
  return kAttentionOperators;
}

}  // namespace graphc::onnx
