// ONNX's Loop is a counted loop, a conditional one or both, and may stack results, append to
// sequences and grow what it carries. The IR's loops keep their shapes, so this file fits it to
// them.
#include <algorithm>

#include "core/support/error.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

// A loop with a constant count is unrolled up to this length, or up to the next if it carries a
// sequence. Its values may then change shape from turn to turn.
constexpr int64_t kShortLoop = 8;
constexpr int64_t kShortSequenceLoop = 256;
constexpr int64_t kMostGrowingTurns = 1 << 20;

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
    if (n.input_count() > 2) initial_.assign(n.items().begin() + 2, n.items().end());
    if (body_.inputs.size() != initial_.size() + 2 || body_.outputs.size() <= initial_.size()) {
      throw InputError("the body's inputs and outputs do not match the loop's");
    }
    for (const Item& item : initial_) {
      if (!item.sequence) tensors_.push_back(item.as_tensor());
    }
    if (n.optional(1)) condition_ = b.reshape(n.input(1), {});
  }

  Items lower() {
    const uint64_t draws = n_.walker().random_draws();
    try {
      return build();
    } catch (const Growth& found) {
      n_.walker().random_draws() = draws;
      growth_ = found.rates;
      return build();
    }
  }

 private:
  // Thrown from the first attempt at a body whose carried tensors turn out to grow.
  struct Growth {
    std::vector<Shape> rates;
  };

  Items build() {
    if (n_.optional(0) && !may_stop_early()) {
      Size count = max(n_.size(0), 0);
      if (condition_) count *= b_.read_sizes(condition_).front();
      const int64_t limit = carries_sequence() ? kShortSequenceLoop : kShortLoop;
      const int64_t turns = count.constant().value_or(0);
      return turns > 0 && turns <= limit ? unrolled(turns) : counted(count);
    }
    if (!n_.optional(0) && !condition_) throw InputError("the loop never ends");
    const uint64_t draws = n_.walker().random_draws();
    const bool stacks = carries_sequence() || body_.outputs.size() != initial_.size() + 1;
    if (stacks) copies_ = 2;
    const Values last = conditional();
    if (!stacks) {
      const Values results = trimmed({last.begin() + 2, last.end()}, turns_of(last[1]));
      return {results.begin(), results.end()};
    }
    // What is stacked needs its length first, so the loop runs once to count and then again.
    n_.walker().random_draws() = draws;
    return counted(b_.read_sizes(last[1], kNotNegative).front());
  }

  bool carries_sequence() const { return tensors_.size() != initial_.size(); }

  // Exporters write a plain `for` as a body that only passes its condition on.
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
  Items run_body(Value turn, const Items& carried, int64_t copies) {
    const auto as_declared = [&](Value scalar, const ValueInfo& info) {
      return b_.reshape(scalar, Shape(info.shape ? info.shape->size() : 0, 1));
    };
    Items arguments = {as_declared(turn, body_.inputs[0]),
                       as_declared(b_.fill(DType::kBool, 1), body_.inputs[1])};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    return n_.walker().run(body_, arguments, turn, copies);
  }

  // Inside a real loop, a sequence holds only what this turn appends.
  Items with_empty_tails(const Values& tensors) const {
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

  // A tensor that grows is carried in a buffer of its final size.
  Shape shape_after(size_t which, Size turns) const {
    Shape shape = tensors_[which].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += turns * growth_[which][axis];
    return shape;
  }

  Values buffered(Values tensors, Size turns, Size most_turns) {
    for (size_t i = 0; i < growth_.size(); ++i) {
      const Shape shape = shape_after(i, turns);
      Shape spare = shape_after(i, most_turns);
      ops::expect_rank(tensors[i], static_cast<int>(shape.size()), "a carried value");
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        b_.require(is_equal(tensors[i].shape()[axis], shape[axis]),
                   "a carried value must grow by the same amount in every turn");
        spare[axis] += -shape[axis];
      }
      tensors[i] = b_.pad(ops::reinterpret(b_, tensors[i], shape), Shape(shape.size(), 0), spare,
                          Scalar::from_int(tensors[i].dtype(), 0));
    }
    return tensors;
  }

  Values trimmed(Values buffers, Size turns) {
    for (size_t i = 0; i < growth_.size(); ++i) {
      buffers[i] = b_.view(buffers[i], shape_after(i, turns), [](const Shape& at) { return at; });
    }
    return buffers;
  }

  // Reading the count waits for the device, so it is done only if sizes depend on it.
  Size turns_of(Value count) {
    return growth_.empty() ? 0 : b_.read_sizes(count, kNotNegative).front();
  }

  void look_for_growth(const Values& next) const {
    Growth growth;
    bool grows = false;
    for (size_t i = 0; i < next.size(); ++i) {
      Shape& rates = growth.rates.emplace_back(tensors_[i].rank(), 0);
      for (int axis = 0; next[i].rank() == tensors_[i].rank() && axis < next[i].rank(); ++axis) {
        const Size rate = next[i].size(axis) - tensors_[i].size(axis);
        if (rate == 0 || !provably_less_equal(0, rate) || !n_.walker().is_in_scope(rate)) continue;
        rates[axis] = rate;
        grows = true;
      }
    }
    if (grows) throw growth;
  }

  // One turn of a real loop. Gives the body's results, and replaces `carried`.
  Items advance(Values& carried, Value turn, Size turns, Size most_turns) {
    Items results = run_body(turn, with_empty_tails(trimmed(carried, turns)), copies_);
    if (growth_.empty()) look_for_growth(next_tensors(results));
    carried = buffered(next_tensors(results), turns + 1, most_turns);
    return results;
  }

  Items unrolled(int64_t turns) {
    Items carried = initial_;
    std::vector<Values> scans(body_.outputs.size() - 1 - carried.size());
    for (int64_t turn = 0; turn < turns; ++turn) {
      const Items results = run_body(b_.size_scalar(turn), carried, turns);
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
    Size most_turns = 0;
    if (!growth_.empty()) {
      most_turns = n_.optional(0) ? max(n_.size(0), 0) : kUnbounded;
      b_.require(is_less_equal(most_turns, kMostGrowingTurns),
                 "a loop whose values grow needs a realistic trip count, which sizes their memory");
    }
    const Values start =
        with_control(condition_, b_.size_scalar(0), buffered(tensors_, 0, most_turns));
    return b_.while_loop(start, [&](const Values& carried) {
      Values tensors(carried.begin() + 2, carried.end());
      const Items results = advance(tensors, carried[1], turns_of(carried[1]), most_turns);
      const Value condition = b_.reshape(results[0].as_tensor(), {});
      return with_control(condition, b_.add(carried[1], 1), tensors);
    });
  }

  Items counted(Size count) {
    std::vector<bool> grows;  // for each carried sequence
    const Values start = buffered(tensors_, 0, count);
    const Values last = b_.for_loop(count, start, [&](Size counter, Values next) {
      const Items results = advance(next, b_.size_scalar(counter), counter, count);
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
  int64_t copies_ = 1;         // how often the body of a real loop is built, at least
  std::vector<Shape> growth_;  // of each of `tensors_` in one turn; empty if none grows
};

}  // namespace

Items lower_loop(Builder& b, const Call& n) {
  return Loop(b, n).lower();
}

}  // namespace graphc::onnx
