// If, Loop and Scan.
#include <algorithm>

#include "core/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

// A loop with a constant count is unrolled up to this length, or up to the next if it carries a
// sequence. Its values may then change shape from turn to turn.
constexpr int64_t kShortLoop = 8;
constexpr int64_t kShortSequenceLoop = 256;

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

Items branch(Builder& b, const Call& n) {
  const Size condition = n.size(0);
  if (condition.is_constant()) {
    return n.walker().run(n.graph(condition == 0 ? "else_branch" : "then_branch"), {});
  }
  std::optional<Items> results;
  const auto build = [&](std::string_view name) {
    Items items = n.walker().run(n.graph(name), {});
    if (results &&
        !std::equal(items.begin(), items.end(), results->begin(), results->end(), same_structure)) {
      throw InputError("the branches must give sequences of one length, and the same optionals");
    }
    Values values;
    for (const Value* slot : tensor_slots(items)) values.push_back(*slot);
    results = std::move(items);
    return values;
  };
  const Values values = b.if_else(
      condition, [&] { return build("then_branch"); }, [&] { return build("else_branch"); });
  const std::vector<Value*> slots = tensor_slots(*results);
  for (size_t i = 0; i < slots.size(); ++i) *slots[i] = values[i];
  return *results;
}

// Every turn must stack the same shape, so a size that mentions the counter is the first turn's.
Value same_in_each_turn(Builder& b, Value x, Size counter) {
  if (!counter.is_symbol()) return x;
  Shape shape = x.shape();
  for (Size& size : shape) {
    const Size first = size.substitute({{counter, 0}});
    b.require(is_equal(size, first), "a scan output must have one shape in every turn");
    size = first;
  }
  return ops::reinterpret(b, x, shape);
}

class Loop {
 public:
  Loop(Builder& b, const Call& n) : b_(b), n_(n), body_(n.graph("body")) {
    if (n.items().size() > 2) initial_.assign(n.items().begin() + 2, n.items().end());
    if (body_.inputs.size() != initial_.size() + 2 || body_.outputs.size() <= initial_.size()) {
      throw InputError("the body's inputs and outputs do not match the loop's");
    }
    for (const Item& item : initial_) {
      if (!item.sequence) tensors_.push_back(item.as_tensor());
    }
    if (n.optional(1)) condition_ = b.reshape(n.input(1), {});
  }

  Items lower() {
    if (n_.optional(0) && !may_stop_early()) {
      Size count = max(n_.size(0), 0);
      if (condition_) count *= b_.read_sizes(condition_).front();
      const int64_t limit = carries_sequence() ? kShortSequenceLoop : kShortLoop;
      const int64_t turns = count.constant().value_or(0);
      return turns > 0 && turns <= limit ? unrolled(turns) : counted(count);
    }
    if (!n_.optional(0) && !condition_) throw InputError("the loop never ends");
    const uint64_t draws = n_.walker().random_draws();
    const Values last = conditional();
    if (!carries_sequence() && body_.outputs.size() == initial_.size() + 1) {
      return {last.begin() + 2, last.end()};
    }
    // What is stacked needs its length first, so the loop runs once to count and then again.
    n_.walker().random_draws() = draws;
    return counted(b_.read_sizes(last[1], kNotNegative).front());
  }

 private:
  bool carries_sequence() const { return tensors_.size() != initial_.size(); }

  // Exporters write a plain `for` as a body that passes its condition on, or a constant true.
  bool may_stop_early() const {
    if (!condition_) return false;
    std::string_view name = body_.outputs.front().name;
    for (auto node = body_.nodes.rbegin(); node != body_.nodes.rend(); ++node) {
      if (std::find(node->outputs.begin(), node->outputs.end(), name) == node->outputs.end()) {
        continue;
      }
      if (node->inputs.empty() || (node->op != "Identity" && node->op != "Cast")) return true;
      name = node->inputs.front();
    }
    const std::string_view outer = n_.node().inputs[1];
    return name != body_.inputs[1].name && name != outer;
  }

  // The body's results: the condition, the carried values, and the scan outputs.
  Items run_body(Value turn, const Items& carried) {
    const auto as_declared = [&](Value scalar, const ValueInfo& info) {
      return b_.reshape(scalar, Shape(info.shape ? info.shape->size() : 0, 1));
    };
    Items arguments = {as_declared(turn, body_.inputs[0]),
                       as_declared(b_.fill(DType::kBool, 1), body_.inputs[1])};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    return n_.walker().run(body_, arguments, turn);
  }

  // Inside a real loop, a sequence holds only what this turn appends.
  Items with_empty_tails(std::span<const Value> tensors) const {
    Items carried;
    size_t next = 0;
    for (const Item& item : initial_) {
      carried.push_back(item.sequence ? Item(Sequence{.is_tail = true}) : Item(tensors[next++]));
    }
    return carried;
  }

  Values next_tensors(const Items& results) const {
    Values next;
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (!initial_[i].sequence) next.push_back(results[i + 1].as_tensor());
    }
    return next;
  }

  Items unrolled(int64_t turns) {
    Items carried = initial_;
    std::vector<Values> scans(body_.outputs.size() - 1 - carried.size());
    for (int64_t turn = 0; turn < turns; ++turn) {
      const Items results = run_body(b_.size_scalar(turn), carried);
      std::copy_n(results.begin() + 1, carried.size(), carried.begin());
      for (size_t i = 0; i < scans.size(); ++i) {
        scans[i].push_back(results[1 + carried.size() + i].as_tensor());
      }
    }
    for (const Values& scan : scans) carried.emplace_back(ops::stack(b_, scan, 0));
    return carried;
  }

  // Gives the condition, the number of turns taken, and the carried tensors.
  Values conditional() {
    const auto goes_on = [&](Value condition, Value turn) {
      if (!n_.optional(0)) return condition;
      return b_.binary(Op::kAnd, condition, b_.less(turn, b_.reshape(n_.input(0), {})));
    };
    const auto with_control = [&](Value condition, Value turn, const Values& tensors) {
      Values all = {goes_on(condition, turn), turn};
      all.insert(all.end(), tensors.begin(), tensors.end());
      return all;
    };
    const Values start = with_control(condition_, b_.size_scalar(0), tensors_);
    return b_.while_loop(start, [&](const Values& carried) {
      const Items results = run_body(carried[1], with_empty_tails(std::span(carried).subspan(2)));
      const Value condition = b_.reshape(results[0].as_tensor(), {});
      return with_control(condition, b_.add(carried[1], 1), next_tensors(results));
    });
  }

  Items counted(Size count) {
    std::vector<bool> grows;  // for each carried sequence
    const Values last = b_.for_loop(count, tensors_, [&](Size counter, const Values& carried) {
      const Items results = run_body(b_.size_scalar(counter), with_empty_tails(carried));
      Values next = next_tensors(results);
      for (size_t i = 1; i < results.size(); ++i) {
        if (i > initial_.size()) {
          next.push_back(same_in_each_turn(b_, results[i].as_tensor(), counter));
        } else if (initial_[i - 1].sequence) {
          const Values& appended = tail_of(results[i]);
          grows.push_back(!appended.empty());
          if (appended.empty()) continue;
          next.push_back(same_in_each_turn(b_, ops::stack(b_, appended, 0), counter));
        }
      }
      return next;
    });

    Items results;
    auto tensor = last.begin();
    auto stacked = last.begin() + std::ssize(tensors_);
    auto grew = grows.begin();
    for (const Item& item : initial_) {
      if (!item.sequence) {
        results.emplace_back(*tensor++);
      } else {
        results.push_back(*grew++ ? Item(extended(*item.sequence, *stacked++)) : item);
      }
    }
    results.insert(results.end(), stacked, last.end());
    return results;
  }

  static const Values& tail_of(const Item& item) {
    if (!item.sequence || !item.sequence->is_tail || item.sequence->stacked) {
      throw InputError("a loop of unknown length can only append to the sequence that it carries");
    }
    return item.sequence->tensors;
  }

  // `appended` is [turns, tensors in each turn, ...].
  Sequence extended(Sequence sequence, Value appended) {
    const Value more = ops::flatten(b_, appended, 0, 1);
    sequence.stacked = sequence.stacked ? b_.concat({sequence.stacked, more}, 0) : more;
    return sequence;
  }

  Builder& b_;
  const Call& n_;
  const Graph& body_;
  Items initial_;
  Values tensors_;  // the initial values that are not sequences
  Value condition_;
};

Items loop(Builder& b, const Call& n) {
  return Loop(b, n).lower();
}

// Entry i of a list attribute whose default is all zeros.
int64_t entry(const Call& n, std::string_view name, size_t i) {
  const std::vector<int64_t> list = n.integers(name);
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
    x = b.move_axis(x, normalize_axis(entry(n, "scan_input_axes", i), x.rank()), 0);
    if (entry(n, n.opset() < 9 ? "directions" : "scan_input_directions", i)) {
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
  for (size_t i = 0; states.size() + i < results.size(); ++i) {
    Value& y = results[states.size() + i];
    if (entry(n, "scan_output_directions", i)) y = ops::flip(b, y, {0});
    y = b.move_axis(y, 0, normalize_axis(entry(n, "scan_output_axes", i), y.rank()));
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
    {"Loop", 1, loop, "unless it is unrolled, values keep their shapes and sequences only grow"},
    {"Scan", 8, scan, "no sequence_lens"},
};

}  // namespace

Operators control_flow_operators() {
  return kOperators;
}

}  // namespace graphc::onnx
