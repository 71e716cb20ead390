#include "ir/ops/recurrent.h"

#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {
namespace {

using State = std::vector<Value>;  // the hidden state first
// Gives a part of the state its next value, in the rows whose sequence has not ended.
using Advance = std::function<Value(int part, Value next)>;
// Given one step's projected input [batch, gates * hidden], gives the next state.
using Cell = std::function<State(Value projected, const State& state, const Advance& advance)>;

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

  // Gives each gate's share of a state's recurrent projection. The weight's rows are interleaved
  // first, so that a unit's gates meet in the product's epilogue, and a step is one kernel.
  std::function<State(Value)> recurrent_gates(int gates) const {
    // It is made inside the loop, where the passes then see a constant that they can pack.
    return [=, this](Value x) {
      constexpr int kGroup = 4;
      const auto interleaved = [&] {
        const Size width = layer_.recurrent_weight.size(1);
        const Value stacked = b_.reshape(layer_.recurrent_weight, {gates, hidden_, width});
        const Value padded = b_.pad(b_.move_axis(stacked, 0, 1), {0, 0, 0}, {0, kGroup - gates, 0},
                                    Scalar::from_int(stacked.dtype(), 0));
        return flatten(b_, padded, 0, 1);
      };
      const Value all = layer_.multiply ? layer_.multiply(x, true) : product(x, interleaved());
      State shares;
      for (int i = 0; i < gates; ++i) {
        shares.push_back(layer_.multiply ? gate(all, i) : b_.narrow(all, 1, i, hidden_, kGroup));
      }
      return shares;
    };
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
      Value active;
      if (layer_.lengths)
        active = b_.less(time, b_.reshape(layer_.lengths, {layer_.input.size(1), 1}));
      const auto advance = [&](int part, Value next) {
        return active ? b_.select(active, next, state[part]) : next;
      };
      State next = cell(b_.squeeze(b_.narrow(projected, 0, time, 1), 0), state, advance);
      const Value output = active ? b_.select(active, next[0], 0) : next[0];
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
  const auto cell = [&](Value projected, const State& state, const Advance& advance) {
    const Value sum = b.add(projected, r.projection(state[0], true));
    return State{advance(0, r.activate(0, Op::kTanh, sum))};
  };
  return r.run({r.initial(layer.initial_hidden, r.hidden())}, layer.recurrent_bias, cell);
}

RecurrentResult gru(Builder& b, const RecurrentLayer& layer, const GruOptions& options) {
  constexpr int kCandidate = 2;
  const Recurrence r(b, layer, 3);
  const auto recurrent_gates = r.recurrent_gates(3);
  const auto blend = [&](Value hidden, Value update, Value projected, Value memory) {
    const Value candidate = r.activate(1, Op::kTanh, b.add(r.gate(projected, kCandidate), memory));
    return b.add(candidate, b.mul(update, b.sub(hidden, candidate)));
  };
  const Cell reset_after = [&](Value projected, const State& state, const Advance& advance) {
    State recurrent = recurrent_gates(state[0]);
    for (int i = 0; layer.recurrent_bias && i < std::ssize(recurrent); ++i) {
      recurrent[i] = b.add(recurrent[i], widen(b, r.gate(layer.recurrent_bias, i)));
    }
    const auto opened = [&](int i) {
      return r.activate(0, Op::kSigmoid, b.add(r.gate(projected, i), recurrent[i]));
    };
    const Value memory = b.mul(opened(options.reset_gate), recurrent[kCandidate]);
    return State{advance(0, blend(state[0], opened(options.update_gate), projected, memory))};
  };
  // The second product needs all of the first, so this takes two kernels. The first stores the
  // update gate beside the state that has been reset.
  const Cell reset_before = [&](Value projected, const State& state, const Advance& advance) {
    const Value weight = layer.recurrent_weight;
    const Size both = 2 * r.hidden();
    const Value sums =
        b.add(b.narrow(projected, 1, 0, both), r.product(state[0], b.narrow(weight, 0, 0, both)));
    std::vector<Value> factors(2, b.fill(state[0].dtype(), 1, state[0].shape()));
    factors[options.reset_gate] = state[0];
    const Value opened = b.mul(r.activate(0, Op::kSigmoid, sums), b.concat(factors, 1));
    const Value memory =
        r.product(r.gate(opened, options.reset_gate), r.gate(weight, kCandidate, 0));
    return State{
        advance(0, blend(state[0], r.gate(opened, options.update_gate), projected, memory))};
  };
  const State start = {r.initial(layer.initial_hidden, r.hidden())};
  return options.reset_after_product ? r.run(start, {}, reset_after)
                                     : r.run(start, layer.recurrent_bias, reset_before);
}

RecurrentResult lstm(Builder& b, const RecurrentLayer& layer, const LstmOptions& options) {
  const Recurrence r(b, layer, 4);
  const auto recurrent_gates = r.recurrent_gates(4);
  const auto cell = [&](Value projected, const State& state, const Advance& advance) {
    const State recurrent = recurrent_gates(state[0]);
    const auto gate = [&](int i) { return b.add(r.gate(projected, i), recurrent[i]); };
    const auto opened = [&](int position, int peephole, Value seen) {
      Value sum = gate(position);
      if (options.peepholes) {
        sum = b.add(sum, b.mul(seen, widen(b, r.gate(options.peepholes, peephole))));
      }
      return r.activate(0, Op::kSigmoid, sum);
    };
    const Value input = opened(options.input_gate, 0, state[1]);
    const Value forget = options.couple_input_and_forget ? b.sub(1, input)
                                                         : opened(options.forget_gate, 2, state[1]);
    const Value added = b.mul(input, r.activate(1, Op::kTanh, gate(options.candidate)));
    const Value memory = advance(1, b.add(b.mul(forget, state[1]), added));
    const Value output = opened(options.output_gate, 1, memory);
    const Value hidden = b.mul(output, r.activate(2, Op::kTanh, memory, false));
    return State{advance(0, options.projection ? r.product(hidden, options.projection) : hidden),
                 memory};
  };
  const State start = {r.initial(layer.initial_hidden, layer.recurrent_weight.size(1)),
                       r.initial(options.initial_cell, r.hidden())};
  return r.run(start, layer.recurrent_bias, cell);
}

}  // namespace graphc::ops
