// nn.RNN, nn.GRU and nn.LSTM, and their cells.
#include "ir/ops/recurrent.h"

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
  std::vector<Value> hidden;
  std::vector<Value> cells;
  for (int64_t first = 0; first < count; first += directions) {
    const auto weight = [&](int64_t which) {
      std::vector<Value> each;
      for (int64_t i = first; i < first + directions; ++i) {
        each.push_back(weights[i * (plain + projects) + which]);
      }
      return ops::stack(b, each, 0);
    };
    const auto state = [&](Value all) {
      ops::expect_rank(all, 3, "a state");
      b.unify(all.size(0), count, "the layers of the weights and of a state");
      return b.narrow(all, 0, first, directions);
    };
    const ops::RecurrentLayer layer{
        .input = x,
        .input_weight = weight(0),
        .recurrent_weight = weight(1),
        .input_bias = plain == 4 ? weight(2) : Value{},
        .recurrent_bias = plain == 4 ? weight(3) : Value{},
        .initial_hidden = state(states.front()),
        .directions = directions == 2 ? ops::Directions::kBoth : ops::Directions::kForward};
    const ops::LstmOptions options{.initial_cell = state(states.back()),
                                   .projection = projects ? weight(plain) : Value{}};
    const ops::RecurrentResult result = run_layer(b, kCell, layer, options);
    hidden.push_back(result.hidden);
    cells.push_back(result.cell);
    x = ops::flatten(b, b.move_axis(result.outputs, 1, 2), 2, 3);
  }
  List results = {c.flag("batch_first") ? b.move_axis(x, 0, 1) : x, b.concat(hidden, 0)};
  if (kCell == Cell::kLstm) results.emplace_back(b.concat(cells, 0));
  return results;
}

template <Cell kCell>
Object step(Call& c) {
  const std::vector<Value> states = initial_states(c, kCell);
  const auto single = [&](Value x) { return x ? c.b.unsqueeze(x, 0) : x; };
  const ops::RecurrentLayer layer{.input = single(c.self()),
                                  .input_weight = single(c.tensor("w_ih")),
                                  .recurrent_weight = single(c.tensor("w_hh")),
                                  .input_bias = single(c.optional_tensor("b_ih")),
                                  .recurrent_bias = single(c.optional_tensor("b_hh")),
                                  .initial_hidden = single(states.front())};
  const ops::RecurrentResult result =
      run_layer(c.b, kCell, layer, {.initial_cell = single(states.back())});
  const Value hidden = c.b.squeeze(result.hidden, 0);
  return kCell == Cell::kLstm ? Object(List{hidden, c.b.squeeze(result.cell, 0)}) : hidden;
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
