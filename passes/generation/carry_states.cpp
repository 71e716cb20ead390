#include "passes/generation/carry_states.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "core/support/error.h"
#include "core/support/names.h"
#include "ir/carried.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"
#include "ir/nesting.h"
#include "passes/generation/branches.h"
#include "passes/generation/cache_writer.h"
#include "passes/simplify/refine_sizes.h"

namespace graphc {
namespace {

// The value of a size where `symbol` is `own`, and every other symbol `others` or as near as can
// be.
int64_t sample(Size size, Size symbol, int64_t own, int64_t others) {
  SizeBindings bindings;
  for (const Size each : size.symbols()) {
    bindings[each] = each == symbol ? own : std::clamp(others, each.range().min, each.range().max);
  }
  return size.evaluate(bindings);
}

// Such as a batch size, and what broadcasts and reshapes have made of it.
bool seem_equal(Size a, Size b) {
  return sample(a, 0, 0, 3) == sample(b, 0, 0, 3) && sample(a, 0, 0, 5) == sample(b, 0, 0, 5);
}

Value without_idle_reshapes(Value value) {
  while (is_reshape(*value.node) && value.node->operands[0].shape() == value.shape()) {
    value = value.node->operands[0];
  }
  return value;
}

// The sizes of the inputs that are left.
std::unordered_set<Size> given_sizes(const Module& module, const std::vector<CarriedPair>& pairs) {
  std::unordered_set<Size> sizes;
  for (size_t input = 0; input < module.inputs.size(); ++input) {
    if (std::ranges::count(pairs, input, &CarriedPair::input) > 0) continue;
    const Shape& shape = module.main->parameters()[input].shape();
    sizes.insert(shape.begin(), shape.end());
  }
  return sizes;
}

// A state whose batch is named apart from the inputs', and only broadcast with it, takes theirs.
void tie_broadcast_sizes(Module& module, const std::vector<CarriedPair>& pairs) {
  const std::unordered_set<Size> given = given_sizes(module, pairs);
  SizeSubstitution ties;
  for (const CarriedPair& pair : pairs) {
    const Shape& past = module.main->parameters()[pair.input].shape();
    const Shape& next = module.main->results()[pair.output].shape();
    for (size_t axis = 0; axis < past.size(); ++axis) {
      const Size own = past[axis];
      if (!own.is_symbol() || given.contains(own) || !next[axis].mentions(own)) continue;
      if (!seem_equal(own, next[axis]) || sample(next[axis], own, 1, 3) != 3 ||
          sample(next[axis], own, 0, 3) != 0) {
        continue;
      }
      for (const Size other : next[axis].symbols()) {
        if (given.contains(other)) ties.emplace(own, other);
      }
    }
  }
  if (!ties.empty()) module.main = substitute_sizes(*module.main, ties);
}

struct Plan {
  CarriedPair pair;
  Value past;
  Value next;
  Cache cache;
  Carried carried;
  // What the next value is: one, or one in each branch of an `if`. None stands for the past.
  std::vector<Value> sides;
  std::vector<std::optional<CacheTrail>> trails;  // for each side, unless it starts anew
  size_t buffered = 0;                            // its index in the CacheWriter of `main`

  bool is_chosen() const { return sides.size() == 2; }
  Size size_on(size_t side, int axis) const {
    return (sides[side] ? sides[side] : past).size(axis);
  }
};

class Carrier {
 public:
  Carrier(Module& module, const std::vector<CarriedPair>& pairs)
      : module_(module),
        main_(*module.main),
        given_(given_sizes(module, pairs)),
        known_(symbols_bound_before_run(module)),
        writer_(main_) {
    claim_symbol_names();
    for (const CarriedPair& pair : pairs) plan(plans_.emplace_back(Plan{pair}));
  }

  FunctionRef run() {
    std::vector<Input> inputs;
    for (const Value parameter : main_.parameters()) {
      if (std::ranges::count(plans_, parameter, &Plan::past) > 0) continue;
      writer_.add_parameter(parameter);
      const size_t position = parameter.node->get<attr::Parameter>().position;
      if (position < module_.inputs.size()) inputs.push_back(module_.inputs[position]);
    }
    for (Plan& plan : plans_) {
      if (plan.carried.is_replaced) {
        writer_.add_parameter(plan.past);
      } else {
        const CacheTrail trail = plan.is_chosen() ? CacheTrail() : *plan.trails[0];
        plan.buffered = writer_.add_cache(plan.cache, plan.past, trail);
      }
    }
    writer_.copy_nodes([&](const Node& node) { return rewrite_choice(node); });

    std::vector<std::string> outputs;
    std::vector<Value> results;
    for (size_t position = 0; position < main_.results().size(); ++position) {
      const auto is_carried = [&](const Plan& plan) { return plan.pair.output == position; };
      if (std::ranges::any_of(plans_, is_carried)) continue;
      results.push_back(writer_.read(main_.results()[position]));
      if (position < module_.outputs.size()) outputs.push_back(module_.outputs[position]);
    }
    for (Plan& plan : plans_) {
      results.push_back(next_value(plan));
      module_.states.push_back({plan.cache.name, {}, std::make_shared<Carried>(plan.carried)});
    }
    module_.inputs = std::move(inputs);
    module_.outputs = std::move(outputs);
    return writer_.builder().finish(std::move(results));
  }

 private:
  void claim_symbol_names() {
    std::unordered_set<Size> symbols = known_;
    for (const Function* function : callees_first(main_)) {
      for (const auto& node : function->nodes()) {
        for (const Size symbol : symbols_bound_by(*node)) symbols.insert(symbol);
        if (node->op == Op::kFor) symbols.insert(node->get<attr::For>().counter);
      }
    }
    for (const Size symbol : symbols) names_.claim(symbol.name());
  }

  // Caches of one length share a capacity, and so their kernels.
  Size capacity_for(Size length) {
    const auto [entry, is_new] = capacities_.try_emplace(length);
    if (is_new) entry->second = Size::symbol(names_.claim("capacity"), {1, length.range().max});
    return entry->second;
  }

  void plan(Plan& plan) {
    plan.past = main_.parameters()[plan.pair.input];
    plan.next = without_idle_reshapes(main_.results()[plan.pair.output]);
    plan.cache = {module_.inputs[plan.pair.input].name, plan.past.shape(), plan.past.type()};
    plan.sides = {plan.next};
    if (plan.next.is(Op::kIf) && !has_bound_size(plan.next)) find_sides(plan);
    compare_shapes(plan);
    if (plan_in_place(plan)) return;
    plan.sides = {plan.next};
    plan.carried.is_replaced = true;
    for (const int axis : plan.carried.growing_axes) {
      const Size length = plan.past.size(axis);
      const Size next = plan.carried.next_shape[axis] = plan.next.size(axis);
      for (const Size symbol : next.symbols()) {
        if (length.mentions(symbol) || sample(next, symbol, 1, 5) == sample(next, symbol, 2, 5)) {
          continue;
        }
        plan.carried.step_symbols.push_back(symbol);
      }
    }
  }

  // A branch that has nothing new for a cache gives a constant without elements.
  void find_sides(Plan& plan) {
    const auto [entry, is_new] = branches_.try_emplace(plan.next.node);
    if (is_new) entry->second = specialized_branches(*plan.next.node);
    plan.sides.clear();
    for (const FunctionRef& branch : entry->second) {
      const Value side = without_idle_reshapes(branch->results()[plan.next.result]);
      plan.sides.push_back(side.type().element_count() == 0 ? Value{} : side);
    }
  }

  void compare_shapes(Plan& plan) const {
    Carried& carried = plan.carried;
    carried.shape = carried.next_shape = plan.past.shape();
    for (int axis = 0; axis < plan.past.rank(); ++axis) {
      const Size size = plan.past.size(axis);
      const Size first = plan.size_on(0, axis);
      const Size last = plan.size_on(plan.sides.size() - 1, axis);
      if (first == size && last == size) continue;
      const bool seems_kept = seem_equal(first, size) && seem_equal(last, size);
      if (size.is_constant() && !seems_kept && !(may_be(first, size) && may_be(last, size)))
        refuse(plan, axis);
      if (size.is_constant() && plan.cache.axis < 0) plan.cache.axis = axis;
      if (size.is_constant() || (seems_kept && given_.contains(size))) continue;
      carried.growing_axes.push_back(axis);
      carried.next_shape[axis] =
          plan.is_chosen() ? select(plan.next.node->get<attr::If>().condition, first, last) : first;
      const auto continues = [&](Size next) {
        return next != size && std::ranges::any_of(size.symbols(), [&](Size symbol) {
                 return next.mentions(symbol);
               });
      };
      carried.is_sequence =
          carried.growing_axes.size() == 1 && (continues(first) || continues(last));
    }
  }

  // Whether a size can be a given constant, other than by appending nothing to it.
  static bool may_be(Size size, Size constant) {
    return size == constant ||
           (size.range().contains(constant.value()) && !provably_less_equal(constant, size));
  }

  [[noreturn]] void refuse(const Plan& plan, int axis) const {
    throw InputError(
        "--carry: the input '{}' is {}, but the output '{}' is {}; export the model with a dynamic "
        "size for axis {} of that input",
        plan.cache.name, plan.past.type().to_string(), module_.outputs[plan.pair.output],
        plan.next.type().to_string(), axis);
  }

  // Room is made before the run, so the next length must be known by then.
  bool plan_in_place(Plan& plan) {
    Carried& carried = plan.carried;
    if (carried.growing_axes.size() > 1) return false;
    const bool grows = !carried.growing_axes.empty();
    if (grows) plan.cache.axis = carried.growing_axes[0];
    const Size length = grows ? carried.shape[plan.cache.axis] : 0;
    const auto is_known = [&](Size symbol) { return known_.contains(symbol); };
    if (grows && (!length.is_symbol() ||
                  !std::ranges::all_of(carried.next_shape[plan.cache.axis].symbols(), is_known))) {
      return false;
    }
    if (!(plan.is_chosen() ? trace_sides(plan) : trace(plan))) return false;
    if (!grows) return true;
    plan.cache.buffer.shape[plan.cache.axis] = carried.capacity = capacity_for(length);
    carried.kept = length;
    if (plan.is_chosen()) {
      carried.kept = select(plan.next.node->get<attr::If>().condition, plan.trails[0] ? length : 0,
                            plan.trails[1] ? length : 0);
    }
    return true;
  }

  static std::optional<CacheTrail> trail_to(const Plan& plan, Value past, Value next) {
    for (int axis = 0; axis < next.rank(); ++axis) {
      if (axis != plan.cache.axis && next.size(axis) != plan.past.size(axis)) return std::nullopt;
    }
    return past ? trace_cache(plan.cache, past, next) : std::nullopt;
  }

  bool trace(Plan& plan) const {
    plan.trails = {trail_to(plan, plan.past, plan.next)};
    return plan.trails[0].has_value();
  }

  // It is worth a buffer if one side at least continues the past, or leaves it alone.
  bool trace_sides(Plan& plan) {
    const Node& node = *plan.next.node;
    for (const Plan& other : plans_) {
      if (&other != &plan && other.next == plan.next) return false;
    }
    for (size_t side = 0; side < 2; ++side) {
      const Value next = plan.sides[side];
      plan.trails.push_back(next ? trail_to(plan, past_in(node, side, plan), next) : CacheTrail());
    }
    return plan.trails[0] || plan.trails[1];
  }

  Value past_in(const Node& node, size_t side, const Plan& plan) {
    const auto position = std::ranges::find(node.operands, plan.past) - node.operands.begin();
    if (position == std::ssize(node.operands)) return {};
    return branches_[&node][side]->parameters()[position];
  }

  // `value` with the state's own sizes, which it must have, but for the axes that grow.
  static Value conformed(Builder& b, const Plan& plan, Value value) {
    Shape shape = value.shape();
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (std::ranges::count(plan.carried.growing_axes, axis) > 0) continue;
      b.require(is_equal(shape[axis], plan.past.size(axis)),
                fmt::format("state '{}' is {}, and cannot become {}", plan.cache.name,
                            plan.past.type().to_string(), value.type().to_string()));
      shape[axis] = plan.past.size(axis);
    }
    return as_shape(b, value, shape);
  }

  // The `if` takes the buffers of the caches that it chooses after its other operands, and gives
  // them in the places of their next values.
  const Node* rewrite_choice(const Node& node) {
    std::vector<Plan*> chosen;
    for (Plan& plan : plans_) {
      if (plan.is_chosen() && plan.next.node == &node) chosen.push_back(&plan);
    }
    if (chosen.empty()) return nullptr;
    std::vector<size_t> others;
    std::vector<Value> operands;
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const auto is_its_past = [&](const Plan* plan) {
        return plan->past == node.operands[position];
      };
      if (std::ranges::any_of(chosen, is_its_past)) continue;
      others.push_back(position);
      operands.push_back(writer_.read(node.operands[position]));
    }
    std::vector<Type> types = node.types;
    for (const Plan* plan : chosen) {
      operands.push_back(writer_.buffer(plan->buffered));
      types[plan->next.result] = plan->cache.buffer;
    }
    const attr::If choice{node.get<attr::If>().condition, rewrite_branch(node, 0, others, chosen),
                          rewrite_branch(node, 1, others, chosen), node.get<attr::If>().binds};
    const Node& added = writer_.builder().append(Op::kIf, operands, types, choice);
    for (const Plan* plan : chosen) {
      writer_.overwrite(plan->buffered, added.value(plan->next.result), plan->next,
                        plan->carried.next_shape);
    }
    return &added;
  }

  FunctionRef rewrite_branch(const Node& node, size_t side, const std::vector<size_t>& others,
                             const std::vector<Plan*>& chosen) {
    const Function& branch = *branches_[&node][side];
    CacheWriter writer(branch);
    Builder& b = writer.builder();
    for (const size_t position : others) writer.add_parameter(branch.parameters()[position]);
    for (const Plan* plan : chosen) {
      writer.add_cache(plan->cache, past_in(node, side, *plan),
                       plan->trails[side].value_or(CacheTrail()));
    }
    writer.copy_nodes([](const Node&) { return nullptr; });
    b.site().origins = node.origins;
    b.site().device = node.device;
    std::vector<Value> results(node.types.size());
    for (size_t cache = 0; cache < chosen.size(); ++cache) {
      Plan& plan = *chosen[cache];
      if (!plan.trails[side])
        writer.restart(cache, conformed(b, plan, writer.read(plan.sides[side])));
      results[plan.next.result] = writer.buffer(cache);
      add_step_symbols(plan, writer.step_symbols(cache));
    }
    for (size_t result = 0; result < results.size(); ++result) {
      if (results[result]) continue;
      results[result] =
          as_shape(b, writer.read(branch.results()[result]), shape_in_branch(node, branch, result));
    }
    return b.finish(std::move(results));
  }

  static void add_step_symbols(Plan& plan, const std::vector<Size>& symbols) {
    std::vector<Size>& known = plan.carried.step_symbols;
    for (const Size symbol : symbols) {
      if (std::ranges::count(known, symbol) == 0) known.push_back(symbol);
    }
  }

  Value next_value(Plan& plan) {
    if (plan.carried.is_replaced) {
      return conformed(writer_.builder(), plan, writer_.read(plan.next));
    }
    add_step_symbols(plan, writer_.step_symbols(plan.buffered));
    return writer_.buffer(plan.buffered);
  }

  Module& module_;
  const Function& main_;
  std::unordered_set<Size> given_;
  std::unordered_set<Size> known_;
  UniqueNames names_;
  std::unordered_map<Size, Size> capacities_;  // by length
  std::unordered_map<const Node*, Branches> branches_;
  std::deque<Plan> plans_;
  CacheWriter writer_;
};

}  // namespace

void carry_states(Module& module, const std::vector<CarriedPair>& pairs) {
  tie_broadcast_sizes(module, pairs);
  module.main = Carrier(module, pairs).run();
}

}  // namespace graphc
