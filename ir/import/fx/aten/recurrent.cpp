// nn.RNN, nn.GRU and nn.LSTM, and their cells.
#include "ir/ops/recurrent.h"

#include <utility>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

ops::RecurrentResult run_layer(Builder& b, Cell cell, ops::RecurrentLayer layer,
                               const ops::LstmOptions& options) {
  if (cell == Cell::kLstm) return ops::lstm(b, layer, options);
  if (cell == Cell::kGru) return ops::gru(b, layer);
  if (cell == Cell::kRelu) layer.activations = {[&b](Value x) { return ops::relu(b, x); }};
  return ops::simple_rnn(b, layer);
}

// The hidden state, and for an LSTM the cell state after it.
std::vector<Value> initial_states(Call& c, Cell cell) {
  if (cell != Cell::kLstm) return {c.tensor("hx")};
  if (c.list("hx").size() != 2) throw InputError("an LSTM starts from two states");
  return c.tensors("hx");
}

// `params` holds, for each direction of each layer: two weights, two biases, and a projection.
template <Cell kCell>
Object layers(Call& c) {
  Builder& b = c.b;
  refuse_training_if(c.flag("train") && c.number("dropout") != 0);
  const std::vector<Value> weights = c.tensors("params");
  const std::vector<Value> states = initial_states(c, kCell);
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const int64_t count = (Size(c.integer("num_layers")) * directions).value();
  const int64_t plain = c.flag("has_biases") ? 4 : 2;
  const bool projects = Size(count) * (plain + 1) == std::ssize(weights);
  if (count < 1 || (!projects && std::ssize(weights) != count * plain)) {
    throw InputError("{} weights do not fit its layers", weights.size());
  }

  Value x = c.flag("batch_first") ? b.move_axis(c.self(), 0, 1) : c.self();
  std::vector<Value> outputs;
  std::vector<Value> hidden;
  std::vector<Value> cells;
  for (int64_t i = 0; i < count; ++i) {
    const Value* own = &weights[i * (plain + projects)];
    const ops::RecurrentLayer layer{.input = x,
                                    .input_weight = own[0],
                                    .recurrent_weight = own[1],
                                    .input_bias = plain == 4 ? own[2] : Value{},
                                    .recurrent_bias = plain == 4 ? own[3] : Value{},
                                    .initial_hidden = ops::pick(b, states.front(), 0, i),
                                    .reverse = i % directions == 1};
    const ops::LstmOptions options{.initial_cell = ops::pick(b, states.back(), 0, i),
                                   .projection = projects ? own[plain] : Value{}};
    const ops::RecurrentResult result = run_layer(b, kCell, layer, options);
    outputs.push_back(result.outputs);
    hidden.push_back(result.hidden);
    cells.push_back(result.cell);
    if (std::ssize(outputs) == directions) x = b.concat(std::exchange(outputs, {}), 2);
  }
  List results = {c.flag("batch_first") ? b.move_axis(x, 0, 1) : x, ops::stack(b, hidden, 0)};
  if (kCell == Cell::kLstm) results.emplace_back(ops::stack(b, cells, 0));
  return results;
}

template <Cell kCell>
Object step(Call& c) {
  const std::vector<Value> states = initial_states(c, kCell);
  const ops::RecurrentLayer layer{.input = c.b.unsqueeze(c.self(), 0),
                                  .input_weight = c.tensor("w_ih"),
                                  .recurrent_weight = c.tensor("w_hh"),
                                  .input_bias = c.optional_tensor("b_ih"),
                                  .recurrent_bias = c.optional_tensor("b_hh"),
                                  .initial_hidden = states.front()};
  const ops::RecurrentResult result = run_layer(c.b, kCell, layer, {.initial_cell = states.back()});
  return kCell == Cell::kLstm ? Object(List{result.hidden, result.cell}) : result.hidden;
}

template <Cell kCell>
void add_cell(OperatorTable& t, const std::string& name) {
  t.add(name + ".input",
        "input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first",
        kMatrix | kMisrecorded, layers<kCell>);
  t.add(name + "_cell", "input, hx, w_ih, w_hh, b_ih=None, b_hh=None", kMatrix, step<kCell>);
}

}  // namespace

void add_recurrent(OperatorTable& t) {
  add_cell<Cell::kTanh>(t, "rnn_tanh");
  add_cell<Cell::kRelu>(t, "rnn_relu");
  add_cell<Cell::kGru>(t, "gru");
  add_cell<Cell::kLstm>(t, "lstm");
}

}  // namespace graphc::fx
