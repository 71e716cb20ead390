// If and Scan. Loop has a file of its own.
#include <algorithm>

#include "ir/builder/shape_error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/import/onnx/passage.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

class Branch {
 public:
  Branch(Builder& b, const Call& n)
      : b_(b),
        n_(n),
        condition_(n.size(0)),
        then_(n.graph("then_branch")),
        else_(n.graph("else_branch")) {}

  Items lower() {
    if (condition_.is_constant()) return run(condition_ != 0);
    const std::function<void()> rewind = n_.walker().checkpoint();
    while (true) {
      try {
        then_values_.reset();
        const auto then_side = [&] { return build(true); };
        return passage_.unpack(b_.if_else(condition_, then_side, [&] { return build(false); }));
      } catch (const Passage::Widened&) {
        rewind();
      } catch (const Squeezes&) {
        rewind();
        return assuming_squeeze();
      }
    }
  }

 private:
  // It shows only once the branches are built. Throwing it abandons them.
  struct Squeezes {};

  Items run(bool side) const {
    const std::function<void()> rewind = n_.walker().checkpoint();
    try {
      return n_.walker().run(side ? then_ : else_, {});
    } catch (const ShapeError&) {
      rewind();  // since the model may go on without this side
      throw;
    }
  }

  Values build(bool side) {
    const Items items = run(side);
    if (!passage_.admit(b_, items) && then_values_) throw Passage::Widened();
    Values values = passage_.pack(b_, items);
    if (side) then_values_ = values;
    const bool squeezes =
        then_values_ && !then_.nodes.empty() && then_.nodes.back().op == "Squeeze";
    for (size_t i = 0; squeezes && i < values.size(); ++i) {
      if ((*then_values_)[i].rank() < values[i].rank()) throw Squeezes();
    }
    return values;
  }

  // PyTorch exports squeeze(axis) as "squeeze if the size is 1". Ranks are fixed when compiling,
  // and the nodes that follow were written for the squeezed one.
  Items assuming_squeeze() {
    b_.require(1 - is_equal(condition_, 0),
               "the model was compiled for the branch that squeezes an axis of size 1; to take the "
               "other one, compile it with the sizes fixed by --shape");
    return run(true);
  }

  Builder& b_;
  const Call& n_;
  Size condition_;
  const Graph& then_;
  const Graph& else_;
  Passage passage_;
  std::optional<Values> then_values_;
};

Items branch(Builder& b, const Call& n) {
  return Branch(b, n).lower();
}

// Entry i of a list whose default is all zeros.
int64_t entry(const std::vector<int64_t>& list, size_t i) {
  return i < list.size() ? list[i] : 0;
}

// `operands` are the states and then the scanned inputs.
Values scan_once(Builder& b, const Call& n, const Values& operands) {
  const int64_t scanned_count = n.integer("num_scan_inputs");
  if (scanned_count < 1 || scanned_count > std::ssize(operands)) {
    throw InputError("num_scan_inputs must be from 1 to the number of inputs");
  }
  const Values states(operands.begin(), operands.end() - scanned_count);
  Values scanned(operands.end() - scanned_count, operands.end());
  for (size_t i = 0; i < scanned.size(); ++i) {
    Value& x = scanned[i];
    x = b.move_axis(x, normalize_axis(entry(n.integers("scan_input_axes"), i), x.rank()), 0);
    if (entry(n.integers(n.opset() < 9 ? "directions" : "scan_input_directions"), i)) {
      x = ops::flip(b, x, {0});
    }
    b.unify(x.size(0), scanned[0].size(0), "the lengths of the scanned inputs");
  }
  Values results = b.for_loop(scanned[0].size(0), states, [&](Size counter, const Values& carried) {
    Items arguments(carried.begin(), carried.end());
    for (const Value x : scanned) arguments.emplace_back(b.squeeze(b.narrow(x, 0, counter, 1), 0));
    Values next;
    for (const Item& item : n.walker().run(n.graph("body"), arguments, b.size_scalar(counter))) {
      next.push_back(item.as_tensor());
    }
    return next;
  });
  const std::vector<int64_t> directions = n.integers("scan_output_directions");
  const std::vector<int64_t> axes = n.integers("scan_output_axes");
  for (size_t i = 0; states.size() + i < results.size(); ++i) {
    Value& y = results[states.size() + i];
    if (entry(directions, i)) y = ops::flip(b, y, {0});
    y = b.move_axis(y, 0, normalize_axis(entry(axes, i), y.rank()));
  }
  return results;
}

// Opset 8 scans each row of a batch.
Values scan_batch(Builder& b, const Call& n) {
  n.refuse_input(0, "sequence_lens");
  const Values operands = n.inputs(1);
  return b.for_loop(operands[0].size(0), {}, [&](Size row, const Values&) {
    Values rows = operands;
    for (Value& x : rows) x = ops::pick(b, x, 0, row);
    return scan_once(b, n, rows);
  });
}

Items scan(Builder& b, const Call& n) {
  const Values results = n.opset() < 9 ? scan_batch(b, n) : scan_once(b, n, n.inputs());
  return {results.begin(), results.end()};
}

constexpr Operator kControlFlowOperators[] = {
    {"If", 1, branch, "unless the condition is known, the branches agree in type and rank"},
    {"Loop", 1, lower_loop, "carried values keep their types and ranks"},
    {"Scan", 8, scan, "no sequence_lens"},
};

}  // namespace

Operators control_flow_operators() {
  return kControlFlowOperators;
}

}  // namespace graphc::onnx
