// The operators that take subgraphs. Calls are inlined, so shapes, strides and aliasing all follow
// from each call's own operands; a later pass shares the bodies that turn out equal.
#include <algorithm>

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/import/fx/interpreter.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/records.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Value> as_tensors(Builder& b, const List& objects) {
  std::vector<Value> values;
  values.reserve(objects.size());
  for (const Object& object : objects) {
    values.push_back(object.is<Value>() ? *object.get<Value>() : number_as_tensor(b, object));
  }
  return values;
}

Value as_flag(Builder& b, const std::vector<Value>& results) {
  if (results.size() != 1) throw InputError("the condition must have one result");
  return b.cast(b.reshape(results.front(), {}), DType::kBool);
}

// Control flow carries numbers as 0-d tensors. This turns back those that `like` has as numbers.
List restored(Builder& b, std::span<const Value> values, const List& like) {
  List objects(values.begin(), values.end());
  for (size_t i = 0; i < like.size() && i < objects.size(); ++i) {
    if (like[i].is_number()) objects[i] = tensor_as_number(b, values[i]);
  }
  return objects;
}

}  // namespace

const Object& Interpreter::Invocation::at(size_t position) const {
  if (position >= arguments.size()) throw InputError("argument {} is missing", position + 1);
  return arguments[position];
}

const Graph& Interpreter::Invocation::graph(size_t position) const {
  const auto* graph = at(position).get<const Graph*>();
  if (!graph) throw InputError("argument {} must be a subgraph", position + 1);
  return **graph;
}

List Interpreter::Invocation::from(size_t position) const {
  const auto skipped = static_cast<ptrdiff_t>(std::min(position, arguments.size()));
  return flatten(List(arguments.begin() + skipped, arguments.end()));
}

Interpreter::Handler Interpreter::find_handler(std::string_view target) {
  if (target == kCallModule) return &Interpreter::call_plainly;
  constexpr std::string_view kNamespace = "higher_order.";
  if (!target.starts_with(kNamespace)) return nullptr;
  static constexpr std::pair<std::string_view, Handler> kHandlers[] = {
      {"invoke_subgraph", &Interpreter::invoke_subgraph},
      {"cond", &Interpreter::cond},
      {"while_loop", &Interpreter::while_loop},
      {"map_impl", &Interpreter::map},
      {"scan", &Interpreter::scan},
      {"flex_attention", &Interpreter::flex_attention},
      {"wrap_with_set_grad_enabled", &Interpreter::call_with_grad_mode},
      {"wrap_with_autocast", &Interpreter::call_with_autocast},
  };
  for (const auto& [name, handler] : kHandlers) {
    if (target.substr(kNamespace.size()) == name) return handler;
  }
  return nullptr;
}

Object Interpreter::call(const Graph& graph, const List& operands, const Setting& setting) {
  if (operands.size() != graph.parameters.size()) {
    throw InputError("'{}' takes {} operands, but is given {}", graph.name, graph.parameters.size(),
                     operands.size());
  }
  Frame frame{setting, {}};
  for (size_t i = 0; i < operands.size(); ++i) frame.values[graph.parameters[i]] = operands[i];
  return run_nodes(graph, frame);
}

// Reads each tensor now, so that nothing outside a branch or loop is built inside it.
List Interpreter::with_values(const List& objects) {
  List values = flatten(objects);
  for (Object& object : values) {
    if (const auto* tensor = object.get<TensorId>()) object = memory_.read(*tensor);
    if (const auto* z = object.get<Complex>())
      object = Complex{memory_.create(memory_.read(z->pairs))};
  }
  return values;
}

std::vector<Value> Interpreter::call_isolated(const Graph& graph, const List& operands,
                                              const Setting& setting) {
  List inner;
  inner.reserve(operands.size());
  for (const Object& operand : operands) inner.push_back(adopt(operand, {}, nullptr, kPlain));
  // Symbols that are first seen in here have no value outside, so the records stay unread.
  Setting isolated = setting;
  isolated.trusts_records = false;
  isolated.prefix += graph.name + "/";
  const List results = with_values({call(graph, inner, isolated)});
  for (const Object& operand : inner) {
    if (operand.is<TensorId>() && memory_.was_written(*operand.get<TensorId>())) {
      throw InputError("'{}' writes to an operand; make it return a new tensor", graph.name);
    }
  }
  return as_tensors(b_, results);
}

Object Interpreter::call_plainly(Invocation& invocation) {
  return call(invocation.graph(0), invocation.from(1), invocation.setting);
}

Object Interpreter::call_with_grad_mode(Invocation& invocation) {
  return call(invocation.graph(1), invocation.from(2), invocation.setting);
}

// (device, dtype, enabled, cache, graph, operands...)
Object Interpreter::call_with_autocast(Invocation& invocation) {
  const auto* device = invocation.at(0).get<std::string>();
  const auto* dtype = invocation.at(1).get<DType>();
  const DType usual = device && *device == "cpu" ? DType::kBF16 : DType::kF16;
  const bool enabled = invocation.at(2).constant() != 0.0;
  invocation.setting.autocast = enabled ? std::optional(dtype ? *dtype : usual) : std::nullopt;
  return call(invocation.graph(4), invocation.from(5), invocation.setting);
}

// (graph, identifier, operands...)
Object Interpreter::invoke_subgraph(Invocation& invocation) {
  const Graph& graph = invocation.graph(0);
  invocation.setting.trusts_records = false;
  context_.begin_region(graph.name);
  Object result = call(graph, invocation.from(2), invocation.setting);
  context_.end_region();

  // If the call was recorded with another call's result types, so was everything after it.
  const List results = flatten(result);
  for (size_t i = 0; i < results.size() && i < invocation.node.results.size(); ++i) {
    const auto* tensor = results[i].get<TensorId>();
    const std::optional<Type> recorded = recorded_type(symbols_, invocation.node.results[i]);
    if (tensor && recorded && *recorded != memory_.type(*tensor)) records_went_stale_ = true;
  }
  return result;
}

// (predicate, true graph, false graph, operands)
Object Interpreter::cond(Invocation& invocation) {
  const Node& node = invocation.node;
  context_.begin_node(invocation.source_name(), node.target);
  const Value predicate = as_flag(b_, as_tensors(b_, with_values({invocation.at(0)})));
  const List operands = with_values(invocation.from(3));
  const auto branch = [&](size_t position) -> Builder::Branch {
    return [&, position] {
      const std::function<void()> rewind = context_.checkpoint();
      try {
        return call_isolated(invocation.graph(position), operands, invocation.setting);
      } catch (const ShapeError&) {
        rewind();
        error_is_located_ = false;  // since the model may go on without this branch
        throw;
      }
    };
  };
  List results;
  for (const Value value : b_.if_else(b_.read_sizes(predicate).front(), branch(1), branch(2))) {
    const size_t i = results.size();
    const bool is_number = i < node.results.size() && node.results[i].kind == Record::Kind::kNumber;
    results.push_back(is_number ? tensor_as_number(b_, value) : adopt(value, {}, nullptr, kPlain));
  }
  return results;
}

// (condition graph, body graph, carried, captured)
Object Interpreter::while_loop(Invocation& invocation) {
  const List initial = with_values({invocation.at(2)});
  const List captured = with_values(invocation.from(3));
  Setting setting = invocation.setting;
  const auto goes_on = [&](const List& carried) {
    return as_flag(b_, call_isolated(invocation.graph(0), joined(carried, captured), setting));
  };
  std::vector<Value> state = {goes_on(initial)};
  context_.begin_node(invocation.source_name(), invocation.node.target);
  for (const Value value : as_tensors(b_, initial)) state.push_back(value);
  // Each turn draws other random numbers.
  if (setting.random_state) state.push_back(setting.random_state);

  const std::function<void()> rewind = context_.checkpoint();
  const size_t carried_values = state.size();
  state = b_.while_loop(state, [&](const std::vector<Value>& current) {
    rewind();
    if (setting.random_state) setting.random_state = ops::mix_bits(b_, b_.add(current.back(), 1));
    const List carried = restored(b_, std::span(current).subspan(1, initial.size()), initial);
    std::vector<Value> next =
        call_isolated(invocation.graph(1), joined(carried, captured), setting);
    next.insert(next.begin(), goes_on(restored(b_, next, initial)));
    if (setting.random_state) next.push_back(setting.random_state);
    if (next.size() != carried_values)
      throw InputError("the body must give the values that it carries");
    return next;
  });
  List results = restored(b_, std::span(state).subspan(1, initial.size()), initial);
  for (Object& result : results) result = adopt(result, {}, nullptr, kPlain);
  return results;
}

// (graph, sequences, captured)
Object Interpreter::map(Invocation& invocation) {
  return scan_over(invocation, {}, {invocation.at(1)}, invocation.from(2));
}

// (graph, initial, sequences, captured)
Object Interpreter::scan(Invocation& invocation) {
  return scan_over(invocation, {invocation.at(1)}, {invocation.at(2)}, invocation.from(3));
}

Object Interpreter::scan_over(Invocation& invocation, const List& initial, const List& sequences,
                              const List& captured) {
  context_.begin_node(invocation.source_name(), invocation.node.target);
  const std::vector<Value> stacks = as_tensors(b_, with_values(sequences));
  const List extras = with_values(captured);
  if (stacks.empty()) throw InputError("there is nothing to loop over");
  const auto body = [&](Size turn, const std::vector<Value>& carried) {
    List operands(carried.begin(), carried.end());
    for (const Value stack : stacks) operands.emplace_back(ops::pick(b_, stack, 0, turn));
    Setting setting = invocation.setting;
    if (setting.random_state) {
      setting.random_state = b_.add(ops::mix_bits(b_, setting.random_state), turn);
    }
    return call_isolated(invocation.graph(0), joined(operands, extras), setting);
  };
  List results;
  for (const Value value :
       b_.for_loop(stacks.front().size(0), as_tensors(b_, with_values(initial)), body)) {
    results.push_back(adopt(value, {}, nullptr, kPlain));
  }
  return results;
}

}  // namespace graphc::fx
