// Scaled dot-product attention under each back end's name, and nn.MultiheadAttention's fast path.
#include "ir/ops/attention.h"

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

ops::Attended attend(Call& c) {
  refuse_training_if(c.number("dropout_p") != 0);
  ops::AttentionOptions options{.mask = c.optional_tensor(c.either("attn_mask", "attn_bias")),
                                .zero_masked_rows = true};
  if (c.flag("is_causal")) options.causal_offset = 0;
  Value query = c.tensor("query");
  if (c.has("scale")) options.scale = c["scale"].constant().value_or(1);
  if (c.has("scale") && !c["scale"].constant())
    query = c.b.mul(query, c.operand("scale", query.dtype()));
  return ops::attention(c.b, query, c.tensor("key"), c.tensor("value"), options);
}

// The fused kernels also return what their backward pass needs.
template <size_t kResults>
Object fused_attention(Call& c) {
  List results(kResults, only_for_training());
  results.front() = attend(c).result;
  return results;
}

// Here a true mask entry blocks. Mask type 1 is [batch, keys]; the others broadcast as they are.
List multi_head_attention(Call& c, Value query, Value key, Value value, Size heads) {
  Builder& b = c.b;
  const Size width = c.size("embed_dim");
  const auto projected = [&](Value x, int part) {
    const Value weight = b.narrow(c.tensor("qkv_weight"), 0, part * width, width);
    const Value bias = b.narrow(c.tensor("qkv_bias"), 0, part * width, width);
    return ops::split_heads(b, ops::linear(b, x, weight, bias), heads);
  };
  ops::AttentionOptions options;
  if (c.has("mask")) options.mask = b.unary(Op::kNot, c.operand("mask", DType::kBool));
  if (c.has("mask") && c["mask_type"].constant() == 1.0) {
    options.mask = b.unsqueeze(b.unsqueeze(options.mask, 1), 1);
  }
  const Value queries = projected(query, 0);
  const Value keys = projected(key, 1);
  const ops::Attended steps = ops::attention(b, queries, keys, projected(value, 2), options);
  const Value merged = ops::merge_heads(b, steps.result);
  Value weights = b.cast(steps.probabilities, query.dtype());
  if (c.flag("average_attn_weights")) weights = ops::mean(b, weights, {1}, false);
  return {ops::linear(b, merged, c.tensor("proj_weight"), c.tensor("proj_bias")),
          c.flag("need_weights") ? weights : Value{}};
}

Object encoder_layer(Call& c) {
  Builder& b = c.b;
  const auto residual = [&](Value x, const std::string& suffix, const auto& block) {
    const auto norm = [&](Value y) {
      return ops::layer_norm(b, y, y.rank() - 1, c.tensor("norm_weight" + suffix),
                             c.tensor("norm_bias" + suffix), c.number("eps"))
          .result;
    };
    return c.flag("norm_first") ? b.add(x, block(norm(x))) : norm(b.add(x, block(x)));
  };
  const Value attended = residual(c.self(), "_1", [&](Value x) {
    return c.value(multi_head_attention(c, x, x, x, c.size("num_heads")).front());
  });
  return residual(attended, "_2", [&](Value x) {
    x = ops::linear(b, x, c.tensor("ffn_weight_1"), c.tensor("ffn_bias_1"));
    x = c.flag("use_gelu") ? ops::gelu(b, x, false) : ops::relu(b, x);
    return ops::linear(b, x, c.tensor("ffn_weight_2"), c.tensor("ffn_bias_2"));
  });
}

}  // namespace

void add_attention(OperatorTable& t) {
  t.add("scaled_dot_product_attention",
        "query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, "
        "enable_gqa=False",
        kMatrix, [](Call& c) { return attend(c).result; });
  t.add("_scaled_dot_product_attention_math",
        "query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, dropout_mask=None, "
        "scale=None, enable_gqa=False",
        kMatrix, [](Call& c) {
          const ops::Attended steps = attend(c);
          return List{steps.result, c.b.cast(steps.probabilities, steps.result.dtype())};
        });
  t.add("_scaled_dot_product_flash_attention_for_cpu",
        "query, key, value, dropout_p=0.0, is_causal=False, attn_mask=None, scale=None", kMatrix,
        fused_attention<2>);
  t.add("_scaled_dot_product_flash_attention",
        "query, key, value, dropout_p=0.0, is_causal=False, return_debug_mask=False, scale=None",
        kMatrix, fused_attention<9>);
  t.add("_scaled_dot_product_efficient_attention",
        "query, key, value, attn_bias, compute_log_sumexp, dropout_p=0.0, is_causal=False, "
        "scale=None",
        kMatrix, fused_attention<4>);
  t.add("_scaled_dot_product_cudnn_attention",
        "query, key, value, attn_bias, compute_log_sumexp, dropout_p=0.0, is_causal=False, "
        "return_debug_mask=False, scale=None",
        kMatrix, fused_attention<9>);
  t.add("_native_multi_head_attention",
        "query, key, value, embed_dim, num_head, qkv_weight, qkv_bias, proj_weight, proj_bias, "
        "mask=None, need_weights=True, average_attn_weights=True, mask_type=None",
        kMatrix, [](Call& c) {
          return multi_head_attention(c, c.self(), c.tensor("key"), c.tensor("value"),
                                      c.size("num_head"));
        });
  t.add("_transformer_encoder_layer_fwd",
        "src, embed_dim, num_heads, qkv_weight, qkv_bias, proj_weight, proj_bias, use_gelu, "
        "norm_first, eps, norm_weight_1, norm_bias_1, norm_weight_2, norm_bias_2, ffn_weight_1, "
        "ffn_bias_1, ffn_weight_2, ffn_bias_2, mask=None, mask_type=None",
        kMatrix, encoder_layer);
}

}  // namespace graphc::fx
