// One recurrent layer. The input's projection is one product outside the loop, and a turn of the
// loop takes a step in each direction.
#pragma once

#include <functional>

#include "ir/builder/builder.h"

namespace graphc::ops {

enum class Directions : uint8_t { kForward, kReverse, kBoth };

// Weights, biases and states have a first axis of directions, the forward one first.
struct RecurrentLayer {
  Value input;             // [steps, batch, features]
  Value input_weight;      // [directions, gates * hidden, features]
  Value recurrent_weight;  // [directions, gates * hidden, hidden]

  // Any of these may be none.
  Value input_bias;
  Value recurrent_bias;
  Value initial_hidden;  // [directions, batch, hidden]
  Value lengths;         // [batch]: later steps keep the state, and output zeros

  Directions directions = Directions::kForward;
  std::optional<double> clip;  // bounds the argument of each gate's activation
  // Replace the defaults, in ONNX's order: the gates', the candidate's, the cell output's.
  std::vector<std::function<Value(Value)>> activations;
  // Replaces the product of x by one of a direction's two weights, as a quantized LSTM does.
  std::function<Value(Value x, bool is_recurrent, int direction)> multiply;
};

struct RecurrentResult {
  Value outputs;  // [steps, directions, batch, hidden]
  Value hidden;   // [directions, batch, hidden]
  Value cell;
};

RecurrentResult simple_rnn(Builder& b, const RecurrentLayer& layer);

// The positions of the gates in the stack. The defaults are PyTorch's.
struct GruOptions {
  int reset_gate = 0;
  int update_gate = 1;
  bool reset_after_product = true;
};
RecurrentResult gru(Builder& b, const RecurrentLayer& layer, const GruOptions& options = {});

struct LstmOptions {
  int input_gate = 0;
  int forget_gate = 1;
  int candidate = 2;
  int output_gate = 3;
  bool couple_input_and_forget = false;
  // Any of these may be none.
  Value initial_cell;
  Value peepholes;   // [directions, 3 * hidden]: for the input, output and forget gates
  Value projection;  // [directions, projected, hidden]: PyTorch's weight_hr
};
RecurrentResult lstm(Builder& b, const RecurrentLayer& layer, const LstmOptions& options = {});

}  // namespace graphc::ops
