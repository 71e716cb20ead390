#include "ir/ops/recurrent.h"

#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {
namespace {

using State = std::vector<Value>;  // the hidden state first
// Given one step's projected input [batch, gates * hidden], gives the next state.
using Cell = std::function<State(Value projected, const State& state)>;

// What the three kinds of layer share. Products take the layer's type, and everything between them
// is in the widened one.
class Recurrence {
 public:
  Recurrence(Builder& b, const RecurrentLayer& layer, int gates) : b_(b), layer_(layer) {
    expect_rank(layer.input, 3, "the input");
    expect_rank(layer.input_weight, 2, "the input weight");
    expect_rank(layer.recurrent_weight, 2, "the recurrent weight");
    hidden_ = floor_div(layer.input_weight.size(0), gates);
    b.unify(hidden_ * gates, layer.recurrent_weight.size(0), "the rows of the two weights");
  }

  Size hidden() const { return hidden_; }

  Value product(Value x, Value weight, Value bias = {}) const {
    const Value narrow = b_.cast(x, weight.dtype());
    const Value result = b_.matmul(narrow, transpose_matrices(b_, weight), widened(weight.dtype()));
    return bias ? b_.add(result, widen(b_, bias)) : result;
  }

  Value projection(Value x, bool is_recurrent) const {
    if (layer_.multiply) return layer_.multiply(x, is_recurrent);
    return product(x, is_recurrent ? layer_.recurrent_weight : layer_.input_weight);
  }

  Value gate(Value stacked, int position, int axis = -1) const {
    return stacked ? b_.narrow(stacked, axis, hidden_ * position, hidden_) : stacked;
  }

  Value activate(size_t role, Op fallback, Value x, bool clipped = true) const {
    if (layer_.clip && clipped) x = clip(b_, x, -*layer_.clip, *layer_.clip);
    return role < layer_.activations.size() ? layer_.activations[role](x) : b_.unary(fallback, x);
  }

  Value initial(Value given, Size width) const {
    const Shape shape = {layer_.input.size(1), width};
    if (!given) return b_.fill(widened(layer_.input.dtype()), 0, shape);
    return b_.broadcast_to(widen(b_, given), shape);
  }

  // `hoisted_bias` is added to the input's projection, beside the input bias.
  RecurrentResult run(const State& start, Value hoisted_bias, const Cell& cell) const {
    Value bias = layer_.input_bias ? widen(b_, layer_.input_bias) : hoisted_bias;
    if (layer_.input_bias && hoisted_bias) bias = b_.add(bias, widen(b_, hoisted_bias));
    Value projected = projection(layer_.input, false);
    if (bias) projected = b_.add(projected, bias);
    const Size steps = layer_.input.size(0);
    const DType dtype = layer_.input.dtype();
    const auto turn = [&](Size counter, const State& state) {
      const Size time = layer_.reverse ? steps - 1 - counter : counter;
      State next = cell(b_.squeeze(b_.narrow(projected, 0, time, 1), 0), state);
      Value output = next.front();
      if (layer_.lengths) {
        const Value active = b_.less(time, b_.reshape(layer_.lengths, {layer_.input.size(1), 1}));
        output = b_.select(active, output, 0);
        for (size_t i = 0; i < next.size(); ++i) next[i] = b_.select(active, next[i], state[i]);
      }
      next.push_back(b_.cast(output, dtype));
      return next;
    };
    const State results = b_.for_loop(steps, start, turn);
    return {layer_.reverse ? flip(b_, results.back(), {0}) : results.back(),
            b_.cast(results[0], dtype), start.size() > 1 ? b_.cast(results[1], dtype) : Value{}};
  }

 private:
  Builder& b_;
  const RecurrentLayer& layer_;
  Size hidden_;
};

}  // namespace

RecurrentResult simple_rnn(Builder& b, const RecurrentLayer& layer) {
  const Recurrence r(b, layer, 1);
  const auto cell = [&](Value projected, const State& state) {
    const Value sum = b.add(projected, r.projection(state[0], true));
    return State{r.activate(0, Op::kTanh, sum)};
  };
  return r.run({r.initial(layer.initial_hidden, r.hidden())}, layer.recurrent_bias, cell);
}

RecurrentResult gru(Builder& b, const RecurrentLayer& layer, const GruOptions& options) {
  constexpr int kCandidate = 2;
  const Recurrence r(b, layer, 3);
  const Value weight = layer.recurrent_weight;
  const bool reset_after = options.reset_after_product;
  const Value first_weight = reset_after ? weight : b.narrow(weight, 0, 0, 2 * r.hidden());
  const auto cell = [&](Value projected, const State& state) {
    const Value hidden = state[0];
    const Value recurrent =
        r.product(hidden, first_weight, reset_after ? layer.recurrent_bias : Value{});
    const auto opened = [&](int position) {
      const Value from_input = r.gate(projected, position);
      return r.activate(0, Op::kSigmoid, b.add(from_input, r.gate(recurrent, position)));
    };
    const Value reset = opened(options.reset_gate);
    const Value update = opened(options.update_gate);
    const Value candidate_weight = r.gate(weight, kCandidate, 0);
    const Value memory = reset_after ? b.mul(reset, r.gate(recurrent, kCandidate))
                                     : r.product(b.mul(reset, hidden), candidate_weight);
    const Value candidate = r.activate(1, Op::kTanh, b.add(r.gate(projected, kCandidate), memory));
    return State{b.add(candidate, b.mul(update, b.sub(hidden, candidate)))};
  };
  return r.run({r.initial(layer.initial_hidden, r.hidden())},
               reset_after ? Value{} : layer.recurrent_bias, cell);
}

RecurrentResult lstm(Builder& b, const RecurrentLayer& layer, const LstmOptions& options) {
  const Recurrence r(b, layer, 4);
  const auto cell = [&](Value projected, const State& state) {
    const Value gates = b.add(projected, r.projection(state[0], true));
    const auto opened = [&](int position, int peephole, Value seen) {
      Value sum = r.gate(gates, position);
      if (options.peepholes) {
        sum = b.add(sum, b.mul(seen, widen(b, r.gate(options.peepholes, peephole))));
      }
      return r.activate(0, Op::kSigmoid, sum);
    };
    const Value input = opened(options.input_gate, 0, state[1]);
    const Value forget = options.couple_input_and_forget ? b.sub(1, input)
                                                         : opened(options.forget_gate, 2, state[1]);
    const Value added = b.mul(input, r.activate(1, Op::kTanh, r.gate(gates, options.candidate)));
    const Value memory = b.add(b.mul(forget, state[1]), added);
    const Value output = opened(options.output_gate, 1, memory);
    const Value hidden = b.mul(output, r.activate(2, Op::kTanh, memory, false));
    return State{options.projection ? r.product(hidden, options.projection) : hidden, memory};
  };
  const State start = {r.initial(layer.initial_hidden, layer.recurrent_weight.size(1)),
                       r.initial(options.initial_cell, r.hidden())};
  return r.run(start, layer.recurrent_bias, cell);
}

}  // namespace graphc::ops
