// RNN, GRU and LSTM: each direction is one layer of ir/ops/recurrent.h.
#include "ir/ops/recurrent.h"

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

// One direction's share of the node's inputs.
struct Direction {
  Builder& b;
  const Call& n;
  int index;

  Value weight(size_t input) const {
    return n.optional(input) ? ops::pick(b, n.input(input), 0, index) : Value{};
  }
  Value state(size_t input) const {
    return n.optional(input) ? ops::pick(b, n.input(input), n.flag("layout"), index) : Value{};
  }
};

using Layer = ops::RecurrentResult (*)(const Direction&, const ops::RecurrentLayer&);

ops::RecurrentResult rnn(const Direction& direction, const ops::RecurrentLayer& layer) {
  return ops::simple_rnn(direction.b, layer);
}

ops::RecurrentResult gru(const Direction& direction, const ops::RecurrentLayer& layer) {
  return ops::gru(direction.b, layer,
                  {.reset_gate = 1,
                   .update_gate = 0,
                   .reset_after_product = direction.n.flag("linear_before_reset")});
}

ops::RecurrentResult lstm(const Direction& direction, const ops::RecurrentLayer& layer) {
  return ops::lstm(direction.b, layer,
                   {.input_gate = 0,
                    .forget_gate = 2,
                    .candidate = 3,
                    .output_gate = 1,
                    .couple_input_and_forget = direction.n.flag("input_forget"),
                    .initial_cell = direction.state(6),
                    .peepholes = direction.weight(7)});
}

// ONNX Runtime's quantizer transposes both weights, and appends their scales and zero points.
void use_quantized_weights(const Direction& direction, ops::RecurrentLayer& layer) {
  layer.input_weight = direction.b.move_axis(layer.input_weight, 0, 1);
  layer.recurrent_weight = direction.b.move_axis(layer.recurrent_weight, 0, 1);
  layer.multiply = [direction](Value x, bool is_recurrent) {
    const Value levels = direction.weight(is_recurrent ? 2 : 1);
    const size_t scale = is_recurrent ? 10 : 8;
    const Value scales = ops::pick(direction.b, direction.n.input(scale), 0, direction.index);
    return dynamic_matmul(direction.b, x, levels, scales, direction.weight(scale + 1));
  };
}

ops::RecurrentLayer layer_of(const Direction& direction, bool is_quantized) {
  Builder& b = direction.b;
  const Call& n = direction.n;
  ops::RecurrentLayer layer;
  layer.input = n.flag("layout") ? b.move_axis(n.input(0), 1, 0) : n.input(0);
  layer.input_weight = ops::pick(b, n.input(1), 0, direction.index);
  layer.recurrent_weight = ops::pick(b, n.input(2), 0, direction.index);
  if (is_quantized) use_quantized_weights(direction, layer);
  if (const Value biases = direction.weight(3)) {
    const Size rows = layer.input_weight.size(0);
    const std::vector<Value> halves = ops::split(b, biases, 0, {rows, rows});
    layer.input_bias = halves[0];
    layer.recurrent_bias = halves[1];
  }
  layer.lengths = n.optional(4);
  layer.initial_hidden = direction.state(5);
  layer.clip = n.optional_real("clip");
  return layer;
}

template <Layer kLayer, size_t kActivations, bool kQuantized = false>
Items recurrent(Builder& b, const Call& n) {
  const auto reversals = n.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  n.ignore({"hidden_size", "output_sequence"});  // the weights and the outputs tell both
  const Names names = n.texts("activations");
  if (!names.empty() && names.size() < kActivations * reversals.size()) {
    throw InputError("each direction needs {} activations", kActivations);
  }
  const std::vector<double> all_alphas = n.reals("activation_alpha");
  const std::vector<double> all_betas = n.reals("activation_beta");
  std::span<const double> alphas = all_alphas;
  std::span<const double> betas = all_betas;

  std::vector<Value> outputs;
  std::vector<Value> hidden;
  std::vector<Value> cells;
  for (size_t i = 0; i < reversals.size(); ++i) {
    const Direction direction{b, n, static_cast<int>(i)};
    ops::RecurrentLayer layer = layer_of(direction, kQuantized);
    layer.reverse = reversals[i];
    for (size_t role = 0; !names.empty() && role < kActivations; ++role) {
      const std::string_view name = names[i * kActivations + role];
      layer.activations.push_back(named_activation(b, name, alphas, betas));
    }
    const ops::RecurrentResult result = kLayer(direction, layer);
    outputs.push_back(result.outputs);
    hidden.push_back(result.hidden);
    if (result.cell) cells.push_back(result.cell);
  }
  const bool batch_first = n.flag("layout");
  const Value all = ops::stack(b, outputs, 1);
  Items results = {batch_first ? b.move_axis(all, 2, 0) : all, ops::stack(b, hidden, batch_first)};
  if (!cells.empty()) results.emplace_back(ops::stack(b, cells, batch_first));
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
