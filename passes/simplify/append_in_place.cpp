#include "passes/simplify/append_in_place.h"

#include <algorithm>
#include <unordered_map>

#include "ir/dependencies.h"
#include "ir/nesting.h"
#include "ir/ops/movement.h"
#include "passes/simplify/growth_trail.h"

namespace graphc {
namespace {

using Values = std::vector<Value>;

// What becomes of a value that grows from a parameter to a result.
enum class Treatment : uint8_t {
  kAppended,  // both have the growing axis first
  kStacked,   // both hold just its sizes, and each turn's piece is a further result
  kDropped,   // both hold just its sizes, since nothing reads it
};

struct Growth {
  std::optional<int> result;  // none if the function only reads the value
  GrowthTrail trail;
  Treatment treatment = Treatment::kAppended;
};

Type treated(Type type, const Growth& growth) {
  Shape& shape = type.shape;
  if (growth.treatment == Treatment::kAppended) {
    const auto axis = shape.begin() + growth.trail.axis;
    std::rotate(shape.begin(), axis, axis + 1);
  } else {
    shape.insert(shape.begin(), 0);
  }
  return type;
}

// Whether each turn of a counted loop adds a piece of one shape, which is known before the loop.
bool adds_equal_pieces(const Node& loop, Value concat, int axis) {
  const auto* counted = std::get_if<attr::For>(&loop.attributes);
  if (counted == nullptr) return false;
  const Value parameter = concat.node->operands[0];
  const int which = parameter.node->get<attr::Parameter>().position;
  Shape last = loop.operands[which].shape();
  last[axis] += counted->count * (concat.size(axis) - parameter.size(axis));
  Shape across = parameter.shape();
  across[axis] = last[axis];
  return last == loop.types[which].shape && last == across;
}

std::unordered_map<Value, int> count_readers(const Function& function) {
  std::unordered_map<Value, int> readers;
  for (const auto& node : function.nodes()) {
    for (const Value operand : node->operands) ++readers[operand];
  }
  for (const Value result : function.results()) ++readers[result];
  return readers;
}

class Appender {
 public:
  // `home` is the device of the node that holds the function.
  Appender(const Function& function, Device home, std::vector<Growth> growths,
           const Requirements& around)
      : function_(function),
        home_(home),
        growths_(std::move(growths)),
        required_(with_requirements_of(function, around)),
        readers_(count_readers(function)),
        b_(function.name()) {
    for (const Growth& growth : growths_) {
      on_trail_[function.parameters()[growth.trail.parameter]] = &growth;
      for (const Value link : growth.trail.links) on_trail_[link] = &growth;
    }
  }

  FunctionRef run() {
    for (const auto& node : function_.nodes()) {
      b_.site() = {node->origins, node->device};
      copy(*node);
    }
    Values results = function_.results();
    for (int which = 0; which < std::ssize(results); ++which) {
      const Node& source = *results[which].node;
      b_.site() = {source.origins, home_};
      const auto growth = std::ranges::find(growths_, std::optional(which), &Growth::result);
      results[which] =
          growth == growths_.end() ? copies_.at(results[which]) : stored(results[which], *growth);
    }
    for (const Growth& growth : growths_) {
      if (growth.treatment != Treatment::kStacked) continue;
      const Node& concat = *function_.results()[*growth.result].node;
      b_.site() = {concat.origins, home_};
      results.push_back(piece_of(concat));
    }
    return b_.finish(std::move(results));
  }

 private:
  Values copies_of(std::span<const Value> values) const {
    Values copies;
    for (const Value value : values) copies.push_back(copies_.at(value));
    return copies;
  }

  // The value in the form that crosses the border of a nested function.
  Value stored(Value old, const Growth& growth) {
    if (growth.treatment != Treatment::kAppended) {
      return b_.append(Op::kEmpty, {}, {treated(old.type(), growth)}).value();
    }
    const auto found = stored_.find(old);
    if (found != stored_.end() && found->second.axis == growth.trail.axis) {
      return found->second.value;
    }
    return b_.move_axis(copies_.at(old), growth.trail.axis, 0);
  }

  void store(Value old, Value value, int axis) {
    stored_[old] = {value, axis};
    copies_[old] = b_.view(value, old.shape(), [&](std::vector<Size> at) {
      std::rotate(at.begin(), at.begin() + axis, at.begin() + axis + 1);
      return at;
    });
  }

  Value piece_of(const Node& concat) {
    return b_.concat(copies_of(std::span(concat.operands).subspan(1)),
                     concat.get<attr::Concat>().axis);
  }

  void copy(const Node& node) {
    if (node.op == Op::kIf || node.op == Op::kWhile || node.op == Op::kFor)
      return copy_nested(node);
    if (const auto found = on_trail_.find(node.value()); found != on_trail_.end()) {
      return copy_link(node, *found->second);
    }
    const Node& added = b_.append(node.op, copies_of(node.operands), node.types, node.attributes);
    for (int result = 0; result < std::ssize(node.types); ++result) {
      copies_[node.value(result)] = added.value(result);
    }
  }

  void copy_link(const Node& node, const Growth& growth) {
    const int axis = growth.trail.axis;
    b_.site().device = home_;
    Value value;
    if (node.op == Op::kParameter) {
      value = b_.append(node.op, {}, {treated(node.type(), growth)}, node.attributes).value();
    }
    if (growth.treatment != Treatment::kAppended) return;
    if (!value) value = stored_.at(node.operands[0]).value;
    if (node.op == Op::kConcat) {
      const Value piece = b_.move_axis(piece_of(node), axis, 0);
      Type type = value.type();
      type.shape[0] = piece.size(0);
      const Value fitted = ops::reinterpret(b_, piece, type.shape);
      type.shape[0] += value.size(0);
      value = b_.append(Op::kAppend, {value, fitted}, {type}).value();
    }
    store(node.value(), value, axis);
  }

  // Those of a loop's values that grow.
  std::vector<Growth> growths_of_loop(const Node& loop, const Function& body) {
    const Requirements required = with_requirements_of(body, required_);
    std::unordered_map<Value, int> readers = count_readers(body);
    std::vector<Growth> growths;
    for (int which = 0; which < carried_count(loop); ++which) {
      const Value next = body.results()[which];
      std::optional<GrowthTrail> trail = trace_growth(next, loop.device, required);
      if (!trail || trail->parameter != which || trail->axis == GrowthTrail::kNoAxis) continue;
      Growth& growth = growths.emplace_back(Growth{which, std::move(*trail)});
      const bool is_unread = next.is(Op::kConcat) && growth.trail.links.size() == 1 &&
                             readers[next] == 1 && readers[body.parameters()[which]] == 1;
      if (!is_unread || on_trail_.contains(loop.value(which))) continue;
      if (readers_[loop.value(which)] == 0) {
        growth.treatment = Treatment::kDropped;
      } else if (adds_equal_pieces(loop, next, growth.trail.axis)) {
        growth.treatment = Treatment::kStacked;
      }
    }
    return growths;
  }

  // Those of this function's trails that lead through the branch.
  std::vector<Growth> growths_of_branch(const Node& node, const Function& branch) {
    const Requirements required = with_requirements_of(branch, required_);
    std::vector<Growth> growths;
    for (int which = 0; which < std::ssize(node.types); ++which) {
      const auto found = on_trail_.find(node.value(which));
      if (found == on_trail_.end()) continue;
      const GrowthTrail& outer = found->second->trail;
      const auto link = std::ranges::find(outer.links, node.value(which)) - outer.links.begin();
      GrowthTrail trail{outer.operands[link], outer.axis};
      const auto inner = trace_growth(branch.results()[which], node.device, required);
      if (inner && inner->parameter == trail.parameter && inner->axis == trail.axis) trail = *inner;
      growths.push_back({which, std::move(trail)});
    }
    return growths;
  }

  // What it only reads is passed as it is stored, since a view would be copied.
  void add_readings(const Node& node, std::vector<Growth>& growths) const {
    for (int which = carried_count(node); which < std::ssize(node.operands); ++which) {
      const auto found = stored_.find(node.operands[which]);
      const auto is_there = [&](const Growth& growth) { return growth.trail.parameter == which; };
      if (found == stored_.end() || std::ranges::any_of(growths, is_there)) continue;
      Growth reading{std::nullopt, {which, found->second.axis}};
      if (treated(node.operands[which].type(), reading) == found->second.value.type()) {
        growths.push_back(std::move(reading));
      }
    }
  }

  void copy_nested(const Node& node) {
    Attributes attributes = node.attributes;
    std::vector<Growth> growths;
    std::vector<Type> types = node.types;
    for (FunctionRef* body : functions_in(attributes)) {
      growths =
          node.op == Op::kIf ? growths_of_branch(node, **body) : growths_of_loop(node, **body);
      add_readings(node, growths);
      *body = Appender(**body, node.device, growths, required_).run();
      for (const Value piece : std::span((*body)->results()).subspan(node.types.size())) {
        Shape& shape = types.emplace_back(piece.type()).shape;
        shape.insert(shape.begin(), node.get<attr::For>().count);
      }
    }
    Values operands = copies_of(node.operands);
    for (const Growth& growth : growths) {
      operands[growth.trail.parameter] = stored(node.operands[growth.trail.parameter], growth);
      if (growth.result) types[*growth.result] = treated(types[*growth.result], growth);
    }
    const Node& added = b_.append(node.op, operands, types, std::move(attributes));
    for (int result = 0; result < std::ssize(node.types); ++result) {
      copies_[node.value(result)] = added.value(result);
    }
    auto stack = static_cast<int>(node.types.size());
    for (const Growth& growth : growths) {
      if (!growth.result) continue;
      const Value old = node.value(*growth.result);
      const int axis = growth.trail.axis;
      if (growth.treatment == Treatment::kAppended) store(old, added.value(*growth.result), axis);
      if (growth.treatment != Treatment::kStacked) continue;
      const Value pieces =
          ops::flatten(b_, b_.move_axis(added.value(stack++), 0, axis), axis, axis + 1);
      copies_[old] = ops::reinterpret(
          b_, b_.concat({copies_.at(node.operands[*growth.result]), pieces}, axis), old.shape());
    }
  }

  struct Stored {
    Value value;
    int axis = 0;
  };

  const Function& function_;
  Device home_;
  std::vector<Growth> growths_;
  Requirements required_;
  std::unordered_map<Value, int> readers_;
  Builder b_;
  std::unordered_map<Value, const Growth*> on_trail_;
  std::unordered_map<Value, Value> copies_;
  std::unordered_map<Value, Stored> stored_;
};

bool resizes(const std::unique_ptr<Node>& node) {
  return carried_count(*node) > 0 && !symbols_bound_by(*node).empty();
}

}  // namespace

FunctionRef append_in_place(const FunctionRef& main) {
  const auto has_work = [](const Function* one) {
    return std::ranges::any_of(one->nodes(), resizes);
  };
  if (std::ranges::none_of(callees_first(*main), has_work)) return main;
  return Appender(*main, Device::kHost, {}, {}).run();
}

}  // namespace graphc
