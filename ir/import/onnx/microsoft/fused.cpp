// The fused operators that ONNX Runtime's optimizer writes. graphc takes them apart, and its own
// fusion puts them together again.
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"

namespace graphc::onnx {
namespace {

double epsilon_of(const Call& n) {
  return n.real("epsilon", 1e-12);
}

// The widened sum of the given inputs, where present.
Value sum_of(Builder& b, const Call& n, std::initializer_list<size_t> inputs) {
  std::vector<Value> terms = {ops::widen(b, n.input(0))};
  for (const size_t i : inputs) {
    if (n.optional(i)) terms.push_back(ops::widen(b, n.input(i)));
  }
  return ops::add_all(b, terms);
}

template <bool kCentred>
Items skip_layer_normalization(Builder& b, const Call& n) {
  const Value sum = sum_of(b, n, {kCentred ? 4 : 3, 1});
  const auto parts = kCentred
                         ? ops::layer_norm(b, sum, -1, n.input(2), n.optional(3), epsilon_of(n))
                         : ops::rms_norm(b, sum, -1, n.input(2), epsilon_of(n));
  const DType dtype = n.input(0).dtype();
  const Value mean =
      kCentred ? parts.mean : b.fill(sum.dtype(), 0, parts.inverse_deviation.shape());
  return {b.cast(parts.result, dtype), mean, parts.inverse_deviation, b.cast(sum, dtype)};
}

Items embed_layer_normalization(Builder& b, const Call& n) {
  const Value tokens = n.input(0);
  ops::expect_rank(tokens, 2, "input_ids");
  n.ignore({"mask_index_type"});  // it serves shape inference
  const Value positions = n.optional(8) ? n.input(8) : b.iota({tokens.size(1)}, 0);
  const auto rows = [&](size_t table, Value at) {
    return ops::widen(b, b.take(n.input(table), at, 0));
  };
  std::vector<Value> terms = {rows(2, tokens), rows(3, positions)};
  if (n.optional(1)) terms.push_back(rows(4, n.input(1)));
  const Value sum = ops::add_all(b, terms);
  const Value result = ops::layer_norm(b, sum, -1, n.input(5), n.input(6), epsilon_of(n)).result;
  const Value lengths = n.optional(7)
                            ? b.reduce(Op::kAdd, b.cast(b.equal(n.input(7), 1), DType::kI32), {1})
                            : b.fill(DType::kI32, 0, {tokens.size(0)});
  const DType dtype = n.input(2).dtype();
  return {b.cast(result, dtype), lengths, b.cast(sum, dtype)};
}

Value group_norm(Builder& b, const Call& n) {
  const bool channels_last = n.flag("channels_last", true);
  const Value x = channels_last ? ops::channels_first(b, n.input(0)) : n.input(0);
  const double epsilon = n.real("epsilon", 1e-5);
  Value result = ops::group_norm(b, x, n.integer("groups"), n.input(1), n.input(2), epsilon).result;
  if (n.flag("activation")) result = ops::silu(b, result);
  return channels_last ? ops::channels_last(b, result) : result;
}

template <bool kTanh>
Value biased_gelu(Builder& b, const Call& n) {
  return b.cast(ops::gelu(b, sum_of(b, n, {1}), kTanh), n.input(0).dtype());
}

Value quick_gelu(Builder& b, const Call& n) {
  return ops::silu(b, n.input(0), n.real("alpha", 1.702));
}

Value bias_split_gelu(Builder& b, const Call& n) {
  const Value sum = sum_of(b, n, {1});
  const Size half = floor_div(sum.size(-1), 2);
  const std::vector<Value> halves = ops::split(b, sum, -1, {half, half});
  return b.cast(b.mul(halves[0], ops::gelu(b, halves[1], false)), n.input(0).dtype());
}

Value bias_add(Builder& b, const Call& n) {
  return b.cast(sum_of(b, n, {1, 2}), n.input(0).dtype());
}

Value fused_matmul(Builder& b, const Call& n) {
  const auto operand = [&](size_t i, std::string_view batch_flag, std::string_view flag) {
    Value x = n.input(i);
    if (n.flag(batch_flag)) x = b.move_axis(x, 0, -2);
    return n.flag(flag) && x.rank() > 1 ? ops::transpose_matrices(b, x) : x;
  };
  const Value left = operand(0, "transBatchA", "transA");
  return ops::gemm(b, left, operand(1, "transBatchB", "transB"), {}, n.real("alpha", 1));
}

Value activated(Builder& b, const Call& n, Value x, std::span<const double> alphas,
                std::span<const double> betas) {
  return n.has("activation") ? named_activation(b, n.text("activation"), alphas, betas)(x) : x;
}

Value fused_gemm(Builder& b, const Call& n) {
  const auto listed = [&](std::string_view name) {
    return n.has(name) ? std::vector{n.real(name)} : std::vector<double>();
  };
  return activated(b, n, lower_gemm(b, n), listed("activation_alpha"), listed("activation_beta"));
}

Value fused_conv(Builder& b, const Call& n) {
  Value sum = lower_conv(b, n, n.input(0), n.input(1), n.optional(2));
  if (n.optional(3)) sum = b.add(sum, n.input(3));
  const std::vector<double> parameters = n.reals("activation_params");
  return activated(b, n, sum, parameters, std::span(parameters).subspan(!parameters.empty()));
}

constexpr Operator kFusedOperators[] = {
    {"com.microsoft.BiasAdd", 1, bias_add},
    {"com.microsoft.BiasGelu", 1, biased_gelu<false>},
    {"com.microsoft.BiasSplitGelu", 1, bias_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, embed_layer_normalization},
    {"com.microsoft.FastGelu", 1, biased_gelu<true>},
    {"com.microsoft.FusedConv", 1, fused_conv},
    {"com.microsoft.FusedGemm", 1, fused_gemm},
    {"com.microsoft.FusedMatMul", 1, fused_matmul},
    {"com.microsoft.Gelu", 1, biased_gelu<false>},
    {"com.microsoft.GroupNorm", 1, group_norm},
    {"com.microsoft.QuickGelu", 1, quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 1, skip_layer_normalization<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_layer_normalization<false>},
};

}  // namespace

Operators microsoft_fused_operators() {
  return kFusedOperators;
}

}  // namespace graphc::onnx
