// ONNX's Loop is a counted loop, a conditional one or both. It may stack results, and carry
// sequences.
#include <algorithm>

#include "ir/builder/shape_error.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/import/onnx/passage.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

// A loop with a constant count is unrolled up to this length, or further if it carries a sequence.
constexpr int64_t kShortLoop = 8;

class Loop {
 public:
  Loop(Builder& b, const Call& n) : b_(b), n_(n), body_(n.graph("body")) {
    if (n.input_count() > 2) initial_.assign(n.items().begin() + 2, n.items().end());
    if (body_.inputs.size() != initial_.size() + 2 || body_.outputs.size() <= initial_.size()) {
      throw InputError("the body's inputs and outputs do not match the loop's");
    }
    if (n.optional(1)) condition_ = b.reshape(n.input(1), {});
  }

  Items lower() {
    if (!n_.optional(0) && !condition_) throw InputError("the loop never ends");
    if (!n_.optional(0) || may_stop_early()) return conditional();
    Size count = max(n_.size(0), 0);
    if (condition_) count *= b_.read_sizes(condition_).front();
    const auto is_sequence = [](const Item& item) { return item.sequence != nullptr; };
    const int64_t limit = std::ranges::any_of(initial_, is_sequence) ? kLongestList : kShortLoop;
    const int64_t turns = count.constant().value_or(0);
    if (count == 0) return without_turns();
    return turns > 0 && turns <= limit ? unrolled(turns) : counted(count);
  }

 private:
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
  Items run_body(Value turn, const Items& carried, int64_t copies = 1) {
    const auto as_declared = [&](Value scalar, const ValueInfo& info) {
      return b_.reshape(scalar, Shape(info.shape ? info.shape->size() : 0, 1));
    };
    Items arguments = {as_declared(turn, body_.inputs[0]),
                       as_declared(b_.fill(DType::kBool, 1), body_.inputs[1])};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    return n_.walker().run(body_, arguments, turn, copies);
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

  // It also carries whether it goes on, and the number of turns taken.
  Items conditional() {
    const Value most_turns = n_.optional(0) ? b_.reshape(n_.input(0), {}) : Value{};
    const auto with_control = [&](Value condition, Value turns, Items items) {
      if (most_turns) condition = b_.binary(Op::kAnd, condition, b_.less(turns, most_turns));
      items.insert(items.begin(), {condition, turns});
      return items;
    };
    const auto turn = [&](Size, const Items& carried) {
      const Value turns = carried[1].tensor;
      const Items results = run_body(turns, {carried.begin() + 2, carried.end()});
      return with_control(b_.reshape(results[0].as_tensor(), {}), b_.add(turns, 1),
                          {results.begin() + 1, results.end()});
    };
    const auto make_loop = [&](const Values& start, const Builder::CountedBody& body) {
      return b_.while_loop(
          start, [&](const Values& values) { return body(0, values); }, most_turns);
    };
    const Items last = carry_items(
        b_, n_.walker(), with_control(condition_, b_.size_scalar(0), initial_), turn, make_loop);
    return {last.begin() + 2, last.end()};
  }

  Items counted(Size count) {
    return counted_loop(b_, n_.walker(), count, initial_, [&](Size counter, const Items& carried) {
      const Items results = run_body(b_.size_scalar(counter), carried);
      return Items(results.begin() + 1, results.end());
    });
  }

  // Its body need not fit these shapes, unless that is to give the shape of a scan output.
  Items without_turns() {
    const std::function<void()> rewind = n_.walker().checkpoint();
    try {
      return counted(0);
    } catch (const ShapeError&) {
      if (body_.outputs.size() > initial_.size() + 1) throw;
      rewind();
      return initial_;
    }
  }

  Builder& b_;
  const Call& n_;
  const Graph& body_;
  Items initial_;
  Value condition_;
};

}  // namespace

Items lower_loop(Builder& b, const Call& n) {
  return Loop(b, n).lower();
}

}  // namespace graphc::onnx
