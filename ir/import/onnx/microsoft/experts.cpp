// MoE and QMoE: each token goes through the few feed-forward layers that its router scores highest.
#include "ir/ops/experts.h"

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantization.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

enum class Activation : uint8_t { kRelu, kGelu, kSilu, kIdentity, kSwiglu };
// Where the first layer's columns hold a gate's two halves.
enum class Fusion : uint8_t { kNone, kAlternating, kJoined };

// Each expert's layer, as [experts, inputs, outputs] and [experts, outputs].
struct Layer {
  Value matrices;
  Value bias;
};

// As [tokens, k].
struct Routes {
  Value experts;
  Value weights;
};

class Mixture {
 public:
  Mixture(Builder& b, const Call& n, bool quantized)
      : b_(b), n_(n), quantized_(quantized), bits_(quantized ? bits_of(n) : 0) {}

  Value lower() const {
    const Value x = ops::flatten(b_, n_.input(0), 0, -2);
    ops::expect_rank(n_.input(1), 2, "router_probs");
    const Size tokens = b_.unify(x.size(0), n_.input(1).size(0), "the tokens and their routes");
    const Routes routes = route(ops::widen(b_, n_.input(1)));
    const Size k = routes.experts.size(1);
    const Value chosen = b_.reshape(routes.experts, {tokens * k});
    // One token's experts all differ.
    const ops::RowGroups groups(
        b_, chosen, tokens.range().max > 1 && ops::is_worth_sorting(tokens * k, count()));
    const Value rows = groups.sorted(ops::repeat_interleave(b_, x, 0, k));
    const Value results = groups.unsorted(feed_forward(rows, groups.sorted(chosen)));
    const Value weighted =
        b_.mul(b_.reshape(results, {tokens, k, x.size(1)}), b_.unsqueeze(routes.weights, 2));
    return b_.reshape(b_.cast(b_.reduce(Op::kAdd, weighted, {1}), x.dtype()), n_.input(0).shape());
  }

 private:
  static int bits_of(const Call& n) {
    const int64_t bits = n.integer("expert_weight_bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) {
      throw InputError("expert_weight_bits must be 2, 4 or 8, not {}", bits);
    }
    return static_cast<int>(bits);
  }

  Size count() const { return n_.input(1).size(1); }

  // Of equal scores the later expert wins, as in ONNX Runtime.
  Routes route(Value scores) const {
    const int64_t k = n_.integer("k", 1);
    if (k < 1) throw InputError("k must be positive, not {}", k);
    b_.require(is_less_equal(k, count()), "k must not exceed the number of experts");
    const Value experts = b_.narrow(b_.argsort(n_.input(1), 1, false), 1, count() - 1, k, -1);
    const Value top = ops::gather_elements(b_, scores, experts, 1);
    const bool normalizes = n_.flag("normalize_routing_weights");
    if (n_.flag("use_sparse_mixer")) return {experts, sparse_mixer(scores, experts, top)};
    const Value best = b_.narrow(top, 1, 0, 1);
    const auto weight = [&](Value score) { return b_.unary(Op::kExp, b_.sub(score, best)); };
    const Value total = b_.reduce(Op::kAdd, weight(normalizes ? top : scores), {1}, true);
    return {experts, b_.div(weight(top), total)};
  }

  // Each of two choices has a softmax of its own, over the scores that are left and close to it.
  Value sparse_mixer(Value scores, Value experts, Value top) const {
    constexpr double kCloseness = 0.02;
    if (experts.size(1) != 2) throw InputError("use_sparse_mixer needs k = 2");
    const Value all = b_.unsqueeze(scores, 1);
    const Value own = b_.unsqueeze(top, 2);
    const Value is_first =
        b_.equal(b_.iota({count()}, 0), b_.unsqueeze(b_.narrow(experts, 1, 0, 1), 2));
    const Value is_taken = b_.binary(Op::kAnd, is_first, b_.equal(b_.iota({2, 1}, 0), 1));
    const Value is_far =
        b_.less(b_.mul(b_.max(b_.unary(Op::kAbs, all), own), kCloseness), b_.sub(own, all));
    const Value weights =
        b_.select(b_.binary(Op::kOr, is_taken, is_far), 0, b_.unary(Op::kExp, b_.sub(all, own)));
    return ops::reciprocal(b_, b_.reduce(Op::kAdd, weights, {2}));
  }

  // Older files declare the matrices' two sizes the other way round, with the same data.
  Layer layer(int number, Size inputs) const {
    const size_t first = 2 + number * (quantized_ ? 3 : 2);
    const Value bias = n_.optional(first + (quantized_ ? 2 : 1));
    if (number == 2 && !n_.optional(first)) return {};
    const Value given = n_.input(first);
    ops::expect_rank(given, 3, "the experts' weights");
    const Size line = quantized_ ? floor_div(inputs * bits_, 8) : inputs;
    const Value stored = ops::reshape_inferring(b_, given, {count(), -1, line});
    if (!quantized_) return {ops::transpose_matrices(b_, stored), bias};
    return {dequantized(stored, n_.input(first + 1), n_.optional(11 + number)), bias};
  }

  Value dequantized(Value packed, Value scales, Value zeros) const {
    const Value levels = ops::unpack_bits(b_, packed, bits_, false);
    const Shape blocks = {count(), levels.size(1), scales.rank() == 3 ? scales.size(2) : 1};
    const auto block = ceil_div(levels.size(2), max(blocks[2], 1)).constant();
    if (block < 1) throw InputError("quantized experts need weights and scales of fixed sizes");
    if (!is_float(scales.dtype())) throw InputError("the scales must be floats");
    n_.ignore({"block_size"});  // the scales' shape has it
    b_.unify(ceil_div(levels.size(2), *block), blocks[2], "the numbers of blocks and of scales");
    std::vector<Value> parts = {levels, b_.reshape(scales, blocks)};
    if (zeros) {
      const Value fields = ops::unpack_bits(b_, zeros, bits_, false);
      const Size length = zeros.rank() == 3 ? blocks[2] : blocks[1];
      parts.push_back(b_.reshape(b_.slice(fields, -1, 0, length), blocks));
    }
    for (Value& part : parts) part = ops::transpose_matrices(b_, part);
    const attr::Dequantize blocked{*block, zeros ? 0 : 1 << (bits_ - 1)};
    const Type type{n_.input(0).dtype(), parts[0].shape()};
    return b_.append(Op::kDequantize, parts, {type}, blocked).value();
  }

  Value feed_forward(Value x, Value chosen) const {
    const auto through = [&](Value rows, const Layer& layer) {
      const Value product =
          ops::multiply_chosen(b_, rows, layer.matrices, chosen, ops::widened(x.dtype()));
      if (!layer.bias) return product;
      return b_.add(product, ops::widen(b_, b_.take(layer.bias, chosen, 0)));
    };
    const Layer third = layer(2, x.size(1));
    const Value first = through(x, layer(0, x.size(1)));
    const Value hidden = activated(first, third.matrices ? through(x, third) : Value{});
    return through(b_.cast(hidden, x.dtype()), layer(1, hidden.size(1)));
  }

  Value activated(Value x, Value linear) const {
    const auto activation =
        n_.choice<Activation>("activation_type", {{"relu", Activation::kRelu},
                                                  {"gelu", Activation::kGelu},
                                                  {"silu", Activation::kSilu},
                                                  {"identity", Activation::kIdentity},
                                                  {"swiglu", Activation::kSwiglu}});
    if (activation == Activation::kSwiglu) return swiglu(x, linear);
    n_.ignore({"activation_alpha", "activation_beta", "swiglu_fusion", "swiglu_limit"});
    if (activation == Activation::kRelu) x = ops::relu(b_, x);
    if (activation == Activation::kGelu) x = ops::gelu(b_, x, true);
    if (activation == Activation::kSilu) x = ops::silu(b_, x);
    return linear ? b_.mul(x, linear) : x;
  }

  Value swiglu(Value gate, Value linear) const {
    const int64_t number = n_.integer("swiglu_fusion", 0);
    if (number < 0 || number > 2) throw InputError("swiglu_fusion must be 0, 1 or 2");
    const auto fusion = static_cast<Fusion>(number);
    if (linear && fusion != Fusion::kNone) {
      throw InputError("with swiglu_fusion, there can be no third layer");
    }
    if (!linear) {
      // Files from before the attribute have alternating columns.
      const Size half = floor_div(gate.size(1), 2);
      const bool joined = fusion == Fusion::kJoined;
      linear = b_.narrow(gate, 1, joined ? half : 1, half, joined ? 1 : 2);
      gate = b_.narrow(gate, 1, 0, half, joined ? 1 : 2);
    }
    if (const auto limit = n_.optional_real("swiglu_limit")) {
      gate = b_.min(gate, *limit);
      linear = ops::clip(b_, linear, -*limit, *limit);
    }
    return b_.mul(ops::silu(b_, gate, n_.real("activation_alpha", 1)),
                  b_.add(linear, n_.real("activation_beta", 0)));
  }

  Builder& b_;
  const Call& n_;
  bool quantized_;
  int bits_;
};

template <bool kQuantized>
Value mixture_of_experts(Builder& b, const Call& n) {
  if (n.input(0).rank() < 2) throw InputError("the input needs a token axis and a feature axis");
  return Mixture(b, n, kQuantized).lower();
}

constexpr Operator kExpertsOperators[] = {
    {"com.microsoft.MoE", 1, mixture_of_experts<false>},
    {"com.microsoft.QMoE", 1, mixture_of_experts<true>, "integers of 2, 4 or 8 bits"},
};

}  // namespace

Operators microsoft_expert_operators() {
  return kExpertsOperators;
}

}  // namespace graphc::onnx
