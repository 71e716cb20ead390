// GroupQueryAttention, which ONNX Runtime's LLM exporters write: attention that keeps its own
// cache.
#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"

namespace graphc::onnx {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kBias,
  kSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

// The keys or the values of one step, as [batch, heads, entries, E].
struct Cache {
  Value attended;
  Value present;
};

// Counts of tokens are tensors of [batch, 1, 1, 1].
class GroupedAttention {
 public:
  GroupedAttention(Builder& b, const Call& n)
      : b_(b),
        n_(n),
        total_(n.size(kTotalLength, kNotNegative)),
        causal_(n.flag("causal", true)),
        window_(n.integer("local_window_size", -1)),
        slides_(n.flag("sliding_window_cache")) {}

  Items lower() {
    check_options();
    split_heads();
    count_tokens();
    normalize();
    rotate();
    const Cache keys = updated(n_.optional(kPastKey), key_);
    const Cache values = updated(n_.optional(kPastValue), value_);
    ops::AttentionOptions options{attention_scale(n_), bias()};
    options.softcap = n_.real("softcap", 0);
    // The window of a padding token may hold no key, and a NaN would spread in the next layer.
    options.zero_masked_rows = window_ >= 0;
    options.sink = sink();
    const Value seen = seen_keys();
    restrict_mask(b_, options.mask, seen);
    const ops::Attended steps = ops::attention(b_, query_, keys.attended, values.attended, options);
    Items results = {ops::merge_heads(b_, steps.result), keys.present, values.present};

    const int64_t stage = n_.integer("qk_output", 0);
    if (slides_ || (stage != 1 && stage != 2)) return results;
    const Value scores = stage == 1 ? steps.masked_scores : steps.probabilities;
    results.emplace_back(b_.cast(b_.select(seen, scores, 0), query_.dtype()));
    return results;
  }

 private:
  void check_options() const {
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
      if (n_.text(name, "NONE") == "NONE") continue;
      throw InputError(
          "attribute '{}' asks for a quantized cache, which is not supported; export the model "
          "with a cache of floats",
          name);
    }
    n_.ignore({"kv_cache_bit_width"});  // of a quantized cache
    if (!causal_ && window_ >= 0) throw InputError("local_window_size needs causal = 1");
    if (slides_ && window_ < 1) throw InputError("sliding_window_cache needs a local_window_size");
  }

  void split_heads() {
    const int64_t heads = n_.integer("num_heads");
    const int64_t kv_heads = n_.integer("kv_num_heads");
    if (n_.optional(kKey)) {
      query_ = ops::split_heads(b_, n_.input(kQuery), heads);
      key_ = ops::split_heads(b_, n_.input(kKey), kv_heads);
      value_ = ops::split_heads(b_, n_.input(kValue), kv_heads);
      return;
    }
    const Value packed = ops::split_heads(b_, n_.input(kQuery), heads + 2 * kv_heads);
    const std::vector<Value> parts = ops::split(b_, packed, 1, {heads, kv_heads, kv_heads});
    query_ = parts[0];
    key_ = parts[1];
    value_ = parts[2];
  }

  // A layer that shares another's cache brings no keys of its own.
  void count_tokens() {
    const Size queries = query_.size(2);
    const Size keys = b_.unify(key_.size(2), value_.size(2), "the numbers of keys and of values");
    b_.require(max(is_equal(keys, queries), is_equal(keys, 0)),
               "there must be a new key for each query, or none at all");
    const auto by_row = [&](Input input) {
      return b_.reshape(n_.input(input), {query_.size(0), 1, 1, 1});
    };
    lengths_ = b_.add(by_row(kLastPositions), 1);
    Value first_query;
    if (n_.optional(kQueryLengths)) {
      b_.unify(keys, queries, "with query_seqlens, the numbers of keys and of queries");
      added_ = by_row(kQueryLengths);
      cached_ = first_query = b_.sub(lengths_, added_);
    } else {
      // A first prompt may be padded on the right, so its rows start at 0 whatever their lengths.
      const auto before = [&](Size last) {
        return b_.mul(b_.sub(lengths_, last), 1 - is_equal(total_, last));
      };
      added_ = b_.size_scalar(keys, lengths_.dtype());
      cached_ = before(keys);
      first_query = keys == queries ? cached_ : before(queries);
    }
    positions_ = b_.add(first_query, counting({queries, 1}));
  }

  Value counting(const Shape& shape) const { return b_.iota(shape, 0, lengths_.dtype()); }

  void normalize() {
    const double epsilon = n_.real("qk_norm_epsilon", 1e-6);
    const auto normalized = [&](Value x, Input weight, std::string_view own_epsilon) {
      const double chosen = n_.real(own_epsilon, epsilon);
      return n_.optional(weight) ? ops::rms_norm(b_, x, -1, n_.input(weight), chosen).result : x;
    };
    query_ = normalized(query_, kQueryNorm, "q_norm_epsilon");
    key_ = normalized(key_, kKeyNorm, "k_norm_epsilon");
  }

  void rotate() {
    const bool interleaved = n_.flag("rotary_interleaved");
    if (!n_.flag("do_rotary")) {
      for (const Input input : {kCos, kSin, kPositions}) n_.ignore_input(input);
      return;
    }
    const Size queries = query_.size(2);
    Value at = b_.reshape(positions_, {query_.size(0), queries});
    if (const Value given = n_.optional(kPositions)) {
      // A first prompt counts on from the first of the given positions.
      const Size is_prompt = n_.optional(kQueryLengths) ? 0 : is_equal(total_, queries);
      const Value first = b_.slice(ops::flatten(b_, given, 0, -1), 0, 0, 1);
      const Value counted = b_.add(first, b_.iota({queries}, 0, given.dtype()));
      at = b_.select(b_.size_scalar(is_prompt, DType::kBool), counted, given);
    }
    for (Value* x : {&query_, &key_}) {
      *x = rotated(b_, *x, b_.narrow(at, 1, 0, x->size(2)), n_.input(kCos), n_.input(kSin),
                   interleaved);
    }
  }

  // x[batch, heads, entries, E] at entries[batch, 1, count, 1], which may lie outside.
  Value nearest_entries(Value x, Value entries, Size count) const {
    Shape shape = x.shape();
    shape[2] = count;
    // Even an entry that nothing uses must exist, and a layer that shares a cache has none.
    if (x.size(2) != query_.size(2)) {
      x = b_.pad(x, Shape(4, 0), {0, 0, is_equal(x.size(2), 0), 0}, Scalar::from_int(x.dtype(), 0));
    }
    const Value sources = ops::clip(b_, entries, 0, x.size(2) - 1);
    return b_.gather(x, {sources}, {0, 1, attr::Indexing::kIndexed, 3}, shape);
  }

  Cache updated(Value past, Value fresh) const {
    if (slides_) return slid(past, fresh);
    const Size capacity = past ? max(past.size(2), total_) : total_;
    const Shape shape = {fresh.size(0), fresh.size(1), capacity, fresh.size(3)};
    Value present = b_.fill(fresh.dtype(), 0, shape);
    if (past) {
      ops::expect_rank(past, 4, "a cache");
      b_.unify(past.size(0), shape[0], "the batch sizes of the cache and of the new entries");
      b_.unify(past.size(1), shape[1], "the heads of the cache and of the new entries");
      b_.unify(past.size(3), shape[3], "the head sizes of the cache and of the new entries");
      present = b_.pad(past, Shape(4, 0), {0, 0, capacity - past.size(2), 0},
                       Scalar::from_int(past.dtype(), 0));
      present = ops::reinterpret(b_, present, shape);
    }
    // Each row holds the old entries, then the new ones, then zeros. A carried cache keeps what it
    // had there instead, as ONNX Runtime's shared buffer does.
    const Value slots = b_.sub(counting({capacity, 1}), cached_);
    if (n_.optional(kQueryLengths)) {
      const Value added =
          b_.select(b_.less(slots, added_), nearest_entries(fresh, slots, capacity), 0);
      present = b_.select(b_.less(slots, 0), present, added);
    } else {
      if (past && !n_.walker().carries_caches()) present = b_.select(b_.less(slots, 0), present, 0);
      const Value places = fresh.size(2) == query_.size(2)
                               ? positions_
                               : b_.add(cached_, counting({fresh.size(2), 1}));
      present = b_.scatter(present, fresh, {places}, {0, 1, attr::Indexing::kIndexed, 3});
    }
    return {b_.narrow(present, 2, 0, total_), present};
  }

  // The position that a sliding cache starts with after `tokens`. It drops whole groups of entries,
  // each as large as still leaves a window.
  Value first_kept(Value tokens) const {
    const Size capacity = n_.input(kPastKey).size(2);
    b_.require(is_less_equal(window_, capacity), "a sliding cache must hold a whole window");
    const Size group = max(capacity - window_ + 1, 1);
    const Value excess = ops::relu(b_, b_.sub(tokens, capacity));
    return b_.mul(b_.div(b_.add(excess, group - 1), group), group);
  }

  // A step attends to the old entries and the new ones, and only then drops some.
  Cache slid(Value past, Value fresh) const {
    if (!past) throw InputError("sliding_window_cache needs past_key and past_value");
    const Size capacity = past.size(2);
    const Value held = b_.sub(cached_, first_kept(cached_));
    const auto entries_from = [&](Value first, Size count) {
      const Value at = b_.add(first, counting({count, 1}));
      const Value slots = b_.sub(at, held);
      const Value added =
          b_.select(b_.less(slots, added_), nearest_entries(fresh, slots, count), 0);
      return b_.select(b_.less(slots, 0), nearest_entries(past, at, count), added);
    };
    const Value dropped = b_.sub(first_kept(lengths_), first_kept(cached_));
    return {entries_from(b_.fill(held.dtype(), 0), capacity + key_.size(2)),
            entries_from(dropped, capacity)};
  }

  // Of the attended keys, along the last axis.
  Value key_positions() const {
    if (!slides_) return counting({total_});
    return b_.add(first_kept(cached_), counting({n_.input(kPastKey).size(2) + key_.size(2)}));
  }

  Value last_seen() const {
    const Value last = b_.sub(lengths_, 1);
    return causal_ ? b_.min(positions_, last) : last;
  }

  Value seen_keys() const {
    const Value keys = key_positions();
    const Value seen = b_.less_equal(keys, last_seen());
    if (window_ < 0) return seen;
    return b_.binary(Op::kAnd, seen, b_.less(b_.sub(positions_, window_), keys));
  }

  // Its columns are positions, whatever the cache holds.
  Value bias() const {
    const Value given = n_.optional(kBias);
    if (!given || !slides_) return given;
    ops::expect_rank(given, 4, "attention_bias");
    const Value columns = b_.min(key_positions(), given.size(3) - 1);
    const Shape shape = {query_.size(0), given.size(1), given.size(2), columns.size(3)};
    const Value rows = b_.broadcast_to(given, {shape[0], shape[1], shape[2], given.size(3)});
    return b_.gather(rows, {columns}, {0, 1, 2, attr::Indexing::kIndexed}, shape);
  }

  Value sink() const {
    const bool smooth = n_.integer("smooth_softmax", 0) > 0;
    if (const Value given = n_.optional(kSink)) return b_.reshape(given, {query_.size(1), 1});
    return smooth ? b_.fill(DType::kF32, 0) : Value{};
  }

  Builder& b_;
  const Call& n_;
  Size total_;  // at least the longest row's length
  bool causal_;
  int64_t window_;  // negative for none
  bool slides_;
  Value query_;
  Value key_;
  Value value_;
  Value lengths_;    // after this step
  Value cached_;     // before it
  Value added_;      // how many new keys enter the cache
  Value positions_;  // of the queries, as [batch, 1, queries, 1]
};

Items group_query_attention(Builder& b, const Call& n) {
  return GroupedAttention(b, n).lower();
}

constexpr Operator kGroupedAttentionOperators[] = {
    {"com.microsoft.GroupQueryAttention", 1, group_query_attention,
     "no quantized cache, and no score output from a sliding one"},
};

}  // namespace

Operators microsoft_grouped_attention_operators() {
  return kGroupedAttentionOperators;
}

}  // namespace graphc::onnx
