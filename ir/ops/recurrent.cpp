#include "ir/ops/recurrent.h"

#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {
namespace {

using State = std::vector<Value>;  // the hidden state first
// Gives a part of the state its next value, in the rows whose sequence has not ended.
using Advance = std::function<Value(int part, Value next)>;
// Given one step's projected input [directions, batch, gates * hidden], gives the next state.
using Cell = std::function<State(Value projected, const State& state, const Advance& advance)>;

// What the three kinds of layer share. Products take the layer's type, and everything between them
// is in the widened one.
class Recurrence {
 public:
  Recurrence(Builder& b, const RecurrentLayer& layer, int gates)
      : b_(b), layer_(layer), directions_(layer.directions == Directions::kBoth ? 2 : 1) {
    expect_rank(layer.input, 3, "the input");
    expect_rank(layer.input_weight, 3, "the input weight");
    expect_rank(layer.recurrent_weight, 3, "the recurrent weight");
    for (const Value weight : {layer.input_weight, layer.recurrent_weight}) {
      b.unify(weight.size(0), directions_, "the directions of the layer and of its weights");
    }
    hidden_ = floor_div(layer.input_weight.size(1), gates);
    b.unify(hidden_ * gates, layer.recurrent_weight.size(1), "the rows of the two weights");
  }

  Size hidden() const { return hidden_; }

  Value product(Value x, Value weight) const {
    const Value narrow = b_.cast(x, weight.dtype());
    return b_.matmul(narrow, transpose_matrices(b_, weight), widened(weight.dtype()));
  }

  // A vector for each direction, such as a bias, as it broadcasts over the batch.
  Value for_rows(Value vectors) const { return b_.unsqueeze(widen(b_, vectors), 1); }

  Value recurrent_product(Value x) const {
    if (!layer_.multiply) return product(x, layer_.recurrent_weight);
    std::vector<Value> products;
    products.reserve(directions_);
    for (int i = 0; i < directions_; ++i) {
      products.push_back(layer_.multiply(pick(b_, x, 0, i), true, i));
    }
    return stack(b_, products, 0);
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
        const Size width = layer_.recurrent_weight.size(2);
        const Value stacked =
            b_.reshape(layer_.recurrent_weight, {directions_, gates, hidden_, width});
        const Value padded =
            b_.pad(b_.move_axis(stacked, 1, 2), {0, 0, 0, 0}, {0, 0, kGroup - gates, 0},
                   Scalar::from_int(stacked.dtype(), 0));
        return flatten(b_, padded, 1, 2);
      };
      const Value all = layer_.multiply ? recurrent_product(x) : product(x, interleaved());
      State shares;
      for (int i = 0; i < gates; ++i) {
        shares.push_back(layer_.multiply ? gate(all, i) : b_.narrow(all, 2, i, hidden_, kGroup));
      }
      return shares;
    };
  }

  Value activate(size_t role, Op fallback, Value x, bool clipped = true) const {
    if (layer_.clip && clipped) x = clip(b_, x, -*layer_.clip, *layer_.clip);
    return role < layer_.activations.size() ? layer_.activations[role](x) : b_.unary(fallback, x);
  }

  Value initial(Value given, Size width) const {
    const Shape shape = {directions_, layer_.input.size(1), width};
    if (!given) return b_.fill(widened(layer_.input.dtype()), 0, shape);
    return b_.broadcast_to(widen(b_, given), shape);
  }

  // `hoisted_bias` is added to the input's projection, beside the input bias.
  RecurrentResult run(const State& start, Value hoisted_bias, const Cell& cell) const {
    Value bias = layer_.input_bias ? widen(b_, layer_.input_bias) : hoisted_bias;
    if (layer_.input_bias && hoisted_bias) bias = b_.add(bias, widen(b_, hoisted_bias));
    Value projected = input_product();
    if (bias) projected = b_.add(projected, flatten(b_, bias, 0, 1));
    const Size batch = layer_.input.size(1);
    const Size width = layer_.input_weight.size(1);
    const DType dtype = layer_.input.dtype();
    const auto turn = [&](Size counter, const State& state) {
      Value active;
      if (layer_.lengths) {
        const Value times = b_.index_tensor(
            {directions_, 1, 1}, [&](const Shape& at) { return time_of(counter, at[0]); },
            layer_.lengths.dtype());
        active = b_.less(times, b_.reshape(layer_.lengths, {batch, 1}));
      }
      const auto advance = [&](int part, Value next) {
        return active ? b_.select(active, next, state[part]) : next;
      };
      const Value current = b_.view(projected, {directions_, batch, width}, [&](const Shape& at) {
        return Shape{time_of(counter, at[0]), at[1], at[0] * width + at[2]};
      });
      State next = cell(current, state, advance);
      const Value output = active ? b_.select(active, next[0], 0) : next[0];
      next.push_back(b_.cast(output, dtype));
      return next;
    };
    const State results = b_.for_loop(layer_.input.size(0), start, turn);
    const Value outputs = b_.view(results.back(), results.back().shape(), [&](Shape at) {
      at[0] = time_of(at[0], at[1]);
      return at;
    });
    return {outputs, b_.cast(results[0], dtype),
            start.size() > 1 ? b_.cast(results[1], dtype) : Value{}};
  }

 private:
  // [steps, batch, directions * gates * hidden]
  Value input_product() const {
    if (!layer_.multiply) return product(layer_.input, flatten(b_, layer_.input_weight, 0, 1));
    std::vector<Value> products;
    products.reserve(directions_);
    for (int i = 0; i < directions_; ++i)
      products.push_back(layer_.multiply(layer_.input, false, i));
    return b_.concat(products, 2);
  }

  // The step that a direction takes in a turn, and the other way round.
  Size time_of(Size turn, Size direction) const {
    const Size runs_back = layer_.directions == Directions::kReverse ? 1 : direction;
    return turn + runs_back * (layer_.input.size(0) - 1 - 2 * turn);
  }

  Builder& b_;
  const RecurrentLayer& layer_;
  int directions_;
  Size hidden_;
};

}  // namespace

RecurrentResult simple_rnn(Builder& b, const RecurrentLayer& layer) {
  const Recurrence r(b, layer, 1);
  const auto cell = [&](Value projected, const State& state, const Advance& advance) {
    const Value sum = b.add(projected, r.recurrent_product(state[0]));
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
      recurrent[i] = b.add(recurrent[i], r.for_rows(r.gate(layer.recurrent_bias, i)));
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
        b.add(b.narrow(projected, 2, 0, both), r.product(state[0], b.narrow(weight, 1, 0, both)));
    std::vector<Value> factors(2, b.fill(state[0].dtype(), 1, state[0].shape()));
    factors[options.reset_gate] = state[0];
    const Value opened = b.mul(r.activate(0, Op::kSigmoid, sums), b.concat(factors, 2));
    const Value memory =
        r.product(r.gate(opened, options.reset_gate), r.gate(weight, kCandidate, 1));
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
        sum = b.add(sum, b.mul(seen, r.for_rows(r.gate(options.peepholes, peephole))));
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
  const State start = {r.initial(layer.initial_hidden, layer.recurrent_weight.size(2)),
                       r.initial(options.initial_cell, r.hidden())};
  return r.run(start, layer.recurrent_bias, cell);
}

}  // namespace graphc::ops
