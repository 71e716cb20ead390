// If and Scan. Loop has a file of its own.
#include <algorithm>

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

// The places in the items that hold a tensor. Sequences are copied first, so all can be rewritten.
std::vector<Value*> tensor_slots(Items& items) {
  std::vector<Value*> slots;
  for (Item& item : items) {
    if (item.tensor) slots.push_back(&item.tensor);
    if (!item.sequence) continue;
    const auto copy = std::make_shared<Sequence>(*item.sequence);
    item.sequence = copy;
    for (Value& tensor : copy->tensors) slots.push_back(&tensor);
    if (copy->stacked) slots.push_back(&copy->stacked);
  }
  return slots;
}

bool same_structure(const Item& x, const Item& y) {
  if (!x.sequence || !y.sequence) return !x.sequence == !y.sequence && !x.tensor == !y.tensor;
  return x.sequence->tensors.size() == y.sequence->tensors.size() &&
         !x.sequence->stacked == !y.sequence->stacked && x.sequence->is_tail == y.sequence->is_tail;
}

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
    const uint64_t draws = n_.walker().random_draws();
    try {
      const auto then_side = [&] { return build(true); };
      const Values values = b_.if_else(condition_, then_side, [&] { return build(false); });
      const std::vector<Value*> slots = tensor_slots(first_);
      for (size_t i = 0; i < slots.size(); ++i) *slots[i] = values[i];
      return first_;
    } catch (const Squeezes&) {
      n_.walker().random_draws() = draws;
      return assuming_squeeze();
    }
  }

 private:
  // It shows only once the branches are built. Throwing it abandons them.
  struct Squeezes {};

  const Graph& graph(bool side) const { return side ? then_ : else_; }
  Items run(bool side) const { return n_.walker().run(graph(side), {}); }

  Values build(bool side) {
    Items items = run(side);
    Values values;
    for (const Value* slot : tensor_slots(items)) values.push_back(*slot);
    if (side) {
      first_ = std::move(items);
      return values;
    }
    if (!std::ranges::equal(items, first_, same_structure)) {
      throw InputError("the branches must give sequences of one length, and the same optionals");
    }
    const bool squeezes = !then_.nodes.empty() && then_.nodes.back().op == "Squeeze";
    const std::vector<Value*> first = tensor_slots(first_);
    for (size_t i = 0; squeezes && i < values.size(); ++i) {
      if (first[i]->rank() < values[i].rank()) throw Squeezes();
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
  Items first_;  // the then-branch's results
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

constexpr Operator kOperators[] = {
    {"If", 1, branch, "unless the condition is known, the branches agree in type and rank"},
    {"Loop", 1, lower_loop,
     "values keep their shapes or grow at a fixed rate; sequences only grow"},
    {"Scan", 8, scan, "no sequence_lens"},
};

}  // namespace

Operators control_flow_operators() {
  return kOperators;
}

}  // namespace graphc::onnx
