// RNN, GRU and LSTM: each is one layer of ir/ops/recurrent.h.
#include "ir/ops/recurrent.h"

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Layer = ops::RecurrentResult (*)(Builder&, const Call&, const ops::RecurrentLayer&);

// Between the node's layout of a state and the layer's.
Value laid_out(Builder& b, const Call& n, Value state) {
  return state && n.flag("layout") ? b.move_axis(state, 1, 0) : state;
}

ops::RecurrentResult rnn(Builder& b, const Call& /*n*/, const ops::RecurrentLayer& layer) {
  return ops::simple_rnn(b, layer);
}

ops::RecurrentResult gru(Builder& b, const Call& n, const ops::RecurrentLayer& layer) {
  return ops::gru(
      b, layer,
      {.reset_gate = 1, .update_gate = 0, .reset_after_product = n.flag("linear_before_reset")});
}

ops::RecurrentResult lstm(Builder& b, const Call& n, const ops::RecurrentLayer& layer) {
  return ops::lstm(b, layer,
                   {.input_gate = 0,
                    .forget_gate = 2,
                    .candidate = 3,
                    .output_gate = 1,
                    .couple_input_and_forget = n.flag("input_forget"),
                    .initial_cell = laid_out(b, n, n.optional(6)),
                    .peepholes = n.optional(7)});
}

// ONNX Runtime's quantizer transposes both weights, and appends their scales and zero points.
void use_quantized_weights(Builder& b, const Call& n, ops::RecurrentLayer& layer) {
  layer.input_weight = b.move_axis(layer.input_weight, 1, 2);
  layer.recurrent_weight = b.move_axis(layer.recurrent_weight, 1, 2);
  layer.multiply = [&b, &n](Value x, bool is_recurrent, int direction) {
    const auto own = [&](Value all) { return all ? ops::pick(b, all, 0, direction) : all; };
    const size_t scale = is_recurrent ? 10 : 8;
    return dynamic_matmul(b, x, own(n.input(is_recurrent ? 2 : 1)), own(n.input(scale)),
                          own(n.optional(scale + 1)));
  };
}

// The node lists each direction's in turn.
std::vector<std::function<Value(Value)>> activations(Builder& b, const Call& n, size_t roles,
                                                     size_t directions) {
  const Names names = n.texts("activations");
  const std::vector<double> all_alphas = n.reals("activation_alpha");
  const std::vector<double> all_betas = n.reals("activation_beta");
  if (names.empty()) return {};
  if (names.size() < roles * directions) {
    throw InputError("each direction needs {} activations", roles);
  }
  std::span<const double> alphas = all_alphas;
  std::span<const double> betas = all_betas;
  std::vector<std::function<Value(Value)>> functions(roles);
  for (size_t i = 0; i < roles * directions; ++i) {
    const auto own = named_activation(b, names[i], alphas, betas);
    const auto either = [&b, own, forward = functions[i % roles]](Value x) {
      return b.select(b.equal(b.iota({2, 1, 1}, 0), 0), forward(x), own(x));
    };
    functions[i % roles] = i < roles ? own : either;
  }
  return functions;
}

template <Layer kLayer, size_t kActivations, bool kQuantized = false>
Items recurrent(Builder& b, const Call& n) {
  using enum ops::Directions;
  n.ignore({"hidden_size", "output_sequence"});  // the weights and the outputs tell both
  ops::RecurrentLayer layer;
  layer.directions = n.choice<ops::Directions>(
      "direction", {{"forward", kForward}, {"reverse", kReverse}, {"bidirectional", kBoth}});
  layer.activations = activations(b, n, kActivations, layer.directions == kBoth ? 2 : 1);
  layer.input = laid_out(b, n, n.input(0));
  layer.input_weight = n.input(1);
  layer.recurrent_weight = n.input(2);
  ops::expect_rank(layer.input_weight, 3, "the input weight");
  if (kQuantized) use_quantized_weights(b, n, layer);
  if (const Value biases = n.optional(3)) {
    const Size rows = layer.input_weight.size(1);
    const std::vector<Value> halves = ops::split(b, biases, 1, {rows, rows});
    layer.input_bias = halves[0];
    layer.recurrent_bias = halves[1];
  }
  layer.lengths = n.optional(4);
  layer.initial_hidden = laid_out(b, n, n.optional(5));
  layer.clip = n.optional_real("clip");

  const ops::RecurrentResult result = kLayer(b, n, layer);
  Items results = {n.flag("layout") ? b.move_axis(result.outputs, 2, 0) : result.outputs,
                   laid_out(b, n, result.hidden)};
  if (result.cell) results.emplace_back(laid_out(b, n, result.cell));
  return results;
}

constexpr Operator kRecurrentOperators[] = {
    {"GRU", 1, recurrent<gru, 2>},
    {"LSTM", 1, recurrent<lstm, 3>},
    {"RNN", 1, recurrent<rnn, 1>},
    {"com.microsoft.DynamicQuantizeLSTM", 1, recurrent<lstm, 3, true>},
};

}  // namespace

Operators recurrent_operators() {
  return kRecurrentOperators;
}

}  // namespace graphc::onnx
