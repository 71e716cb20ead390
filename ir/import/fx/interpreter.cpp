#include "ir/import/fx/interpreter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/support/error.h"
#include "core/support/json_text.h"
#include "core/support/limits.h"
#include "ir/import/fx/complex/complex.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/python/callee.h"
#include "ir/import/fx/python/subscripts.h"
#include "ir/import/fx/python/weight_names.h"
#include "ir/import/fx/records.h"
#include "ir/ops/math.h"

namespace graphc::fx {
namespace {

using Form = OperatorTable::Form;

const Record& record_at(const Node& node, size_t position) {
  static const Record unknown;
  return position < node.results.size() ? node.results[position] : unknown;
}

// Lists are values, so `b = [a, a]` doubles one, and can do so on every line.
int64_t count_items(const Object& object, int depth = 0) {
  const auto* items = object.get<List>();
  if (!items) return 0;
  limits::kNesting.check(depth + 1);
  int64_t count = std::ssize(*items);
  for (const Object& item : *items) count += count_items(item, depth + 1);
  return count;
}

// Autocast leaves no nodes. Only the recorded type of a result shows what it did to the operands.
void apply_autocast(Call& call, const Operator& op, const Record& record,
                    std::optional<DType> autocast) {
  std::optional<DType> dtype = op.is(kMatrix) ? autocast : std::nullopt;
  if (const auto* recorded = record.dtype.get<DType>()) {
    const bool was_lowered = op.is(kMatrix) && is_half(*recorded);
    const bool was_widened = autocast && !op.is(kView) && *recorded == DType::kF32;
    dtype = was_lowered || was_widened ? std::optional(*recorded) : std::nullopt;
  }
  if (!dtype) return;
  const auto cast = [&](Object& object) {
    if (!object.is<TensorId>()) return;
    const Value x = call.value(object);
    if (x.dtype() != *dtype && ops::widened(x.dtype()) == DType::kF32)
      object = call.b.cast(x, *dtype);
  };
  for (Object& argument : call.arguments) {
    cast(argument);
    if (!argument.is<List>()) continue;
    List items = *argument.get<List>();
    for (Object& item : items) cast(item);
    argument = std::move(items);
  }
}

// Where the file records no strides.
Strides inferred_strides(const Shape& shape, const Call* call, int traits) {
  const auto rank = static_cast<int>(shape.size());
  const std::string format = call ? call->text("memory_format") : "";
  if (format.starts_with("channels_last")) return dense_strides(shape, channels_last_order(rank));
  if (!call || format == "contiguous_format" || (traits & kKeepsLayout) == 0) {
    return row_major_strides(shape);
  }
  // The first operand that is not broadcast decides, or else the first of the result's rank.
  std::optional<AxisOrder> order;
  for (const Object& argument : flatten(call->arguments)) {
    const auto* tensor = argument.get<TensorId>();
    if (!tensor || call->memory.type(*tensor).rank() != rank) continue;
    const Shape& own = call->memory.type(*tensor).shape;
    if (!order || own == shape) order = order_of(own, call->memory.strides(*tensor));
    if (own == shape) break;
  }
  return dense_strides(shape, order.value_or(row_major_order(rank)));
}

std::string to_json(const Object& object) {
  if (object.is_none()) return "null";
  if (const auto* text = object.get<std::string>()) return json_string(*text);
  if (const auto* dtype = object.get<DType>()) return json_string(to_string(*dtype));
  if (const auto* items = object.get<List>()) {
    std::string json;
    for (const Object& item : *items) json += (json.empty() ? "" : ", ") + to_json(item);
    return "[" + json + "]";
  }
  const std::optional<double> number = object.constant();
  if (!number) throw InputError("a plugin's operator cannot take {} there", object.kind());
  if (object.is<Condition>()) return *number != 0 ? "true" : "false";
  if (const auto* integer = object.get<Size>()) return integer->to_string();
  return std::isfinite(*number) ? fmt::format("{}", *number) : fmt::format("\"{}\"", *number);
}

}  // namespace

Interpreter::Interpreter(ImportContext& context, Memory& memory, Symbols& symbols,
                         Value random_state)
    : context_(context),
      b_(context.builder()),
      memory_(memory),
      symbols_(symbols),
      random_state_(random_state) {}

Object Interpreter::run(const Program& program, Bindings inputs) {
  Frame frame{{.random_state = random_state_}, std::move(inputs)};
  program_ = &program;
  attributes_ = &frame.values;
  return run_nodes(program.main, frame);
}

Object Interpreter::run_nodes(const Graph& graph, Frame& frame) {
  for (const Node& node : graph.nodes) {
    try {
      Object result = run_node(node, frame);
      limits::kBoundItems.check(bound_items_ += count_items(result));
      const auto* items = result.get<List>();
      frame.values[node.name] = result;
      for (size_t i = 0; i < node.results.size(); ++i) {
        if (node.results[i].name.empty()) continue;
        if (items ? i >= items->size() : i > 0) throw InputError("it has no result {}", i);
        frame.values[node.results[i].name] = items ? (*items)[i] : result;
      }
    } catch (Error& error) {
      if (!std::exchange(error_is_located_, true)) {
        error.blame(frame.setting.prefix + node.name);
        error.add_context(
            fmt::format("node '{}{}' ({})", frame.setting.prefix, node.name, node.target));
        if (node.line > 0) error.add_context(fmt::format("line {}", node.line));
      }
      throw;
    }
  }
  int64_t items = 0;
  return resolve(graph.result, frame, items);
}

Object Interpreter::resolve(const Object& object, const Frame& frame, int64_t& items) const {
  if (const auto* name = object.get<Name>()) {
    const Bindings& scope = name->text.starts_with("self.") ? *attributes_ : frame.values;
    const auto found = scope.find(name->text);
    if (found == scope.end()) throw InputError("'{}' is not defined", name->text);
    if (const auto* unusable = found->second.get<Unusable>()) {
      try {
        throw unusable->refusal();
      } catch (Error& error) {
        error.blame(frame.setting.prefix + name->text);  // the node that was to give the value
        error.add_context(fmt::format("'{}'", name->text));
        throw;
      }
    }
    limits::kListItems.check(items += count_items(found->second));
    return found->second;
  }
  if (const auto* unusable = object.get<Unusable>()) throw unusable->refusal();
  if (!object.is<List>()) return object;
  List list;
  for (const Object& item : *object.get<List>()) list.push_back(resolve(item, frame, items));
  return list;
}

Object Interpreter::run_node(const Node& node, Frame& frame) {
  std::vector<Argument> arguments;
  List values;
  int64_t items = 0;
  for (const Argument& argument : node.arguments) {
    values.push_back(resolve(argument.value, frame, items));
    arguments.push_back({argument.keyword, values.back()});
  }
  if (node.target == kIdentity) return values.at(0);
  if (node.target == kGetItem && values.size() == 2 && values[0].is<List>()) {
    return python::item_of_list(*values[0].get<List>(), values[1]);
  }

  if (const Handler handler = find_handler(node.target)) {
    Invocation invocation{node, std::move(values), frame.setting};
    invocation.setting.prefix += node.name + "/";
    return (this->*handler)(invocation);
  }
  context_.begin_node(frame.setting.prefix + node.name, node.target);
  if (const auto entry = OperatorTable::instance().find(node.target)) {
    return run_operator(node, frame.setting, *entry, arguments);
  }
  if (is_number_function(node.target)) {
    if (std::optional<Object> number = run_number_function(node, values)) return *number;
  }
  if (python::find_callee(node.target).is_known())
    return run_python(node, frame.setting, arguments);
  return run_custom(node, arguments);
}

std::optional<Object> Interpreter::run_number_function(const Node& node, const List& arguments) {
  // Where a dump has no types, --shape gives a SymInt input as a 0-d tensor.
  const auto is_number = [&](const Object& operand) {
    const auto* tensor = operand.get<TensorId>();
    if (!tensor || memory_.type(*tensor).rank() > 0) return operand.is_number();
    return std::ranges::any_of(program_->inputs, [&](const ProgramInput& input) {
      const Record& record = input.record;
      if (record.kind != Record::Kind::kUnknown || python::is_dynamo_name(record.name))
        return false;
      const auto found = attributes_->find(record.name);
      const auto* given = found == attributes_->end() ? nullptr : found->second.get<TensorId>();
      return given && given->index == tensor->index;
    });
  };
  List numbers = flatten(arguments);
  const bool is_of_lists =
      node.target.starts_with("operator.") && std::ranges::any_of(arguments, &Object::is<List>);
  if ((is_of_lists || !std::ranges::all_of(numbers, is_number)) &&
      python::find_builtin(node.target)) {
    return std::nullopt;
  }
  for (Object& number : numbers) {
    const auto* tensor = number.get<TensorId>();
    if (tensor && memory_.type(*tensor).rank() == 0) {
      number = tensor_as_number(b_, memory_.read(*tensor));
    }
  }
  return apply_number_function(b_, node.target, numbers, /*may_read_back=*/true);
}

Object Interpreter::run_operator(const Node& node, const Setting& setting,
                                 OperatorTable::Entry entry,
                                 const std::vector<Argument>& arguments) {
  static const Record distrusted;
  const auto record = [&](size_t position) -> const Record& {
    return setting.trusts_records && !records_went_stale_ ? record_at(node, position) : distrusted;
  };
  const Operator& op = *entry.op;
  Call call(b_, memory_, op.parameters, op.bind(arguments));
  call.result_count = node.results.size();
  call.vmap = &vmap_;
  if (op.is(kRandom) && !op.is_inference(call.arguments)) {
    // Without a state, nothing reads the numbers.
    const Value state = setting.random_state ? setting.random_state : b_.fill(DType::kU64, 0);
    call.random_key = {vmap_.own_random_state(state), random_streams_++};
  }
  if (record(0).kind == Record::Kind::kNumber && op.parameters.size() == 1) {
    call.result_range = symbols_.range_of_expression(record(0).sizes.front());
  }

  const bool is_complex = involves_complex(call.arguments);
  if (entry.form == Form::kInPlace) {
    if (is_complex) return store_in_place(op, call, lower_on_complex(node.target, op, call));
    const TensorId self = call.self_id();
    const Object result = op.lower(call);
    if (op.is(kView) && result.is<TensorId>()) {
      memory_.rebind(self, *result.get<TensorId>());
    } else {
      const Type type = memory_.type(self);
      memory_.write(self, b_.broadcast_to(b_.cast(call.value(result), type.dtype), type.shape));
    }
    return self;
  }

  apply_autocast(call, op, setting.autocast ? record_at(node, 0) : record(0), setting.autocast);
  const Object result = is_complex ? lower_on_complex(node.target, op, call) : op.lower(call);
  if (op.is(kMisrecorded)) records_went_stale_ |= contradicts_records(flatten(result), node);
  const auto finish = [&](const Object& item, size_t position) {
    if (const auto* z = item.get<Complex>()) {
      const bool is_view = op.is(kView) && entry.form != Form::kCopy;
      const Object pairs = is_view ? Object(z->pairs) : memory_.read(z->pairs);
      const Object adopted = adopt(pairs, record_of_pairs(record(position)), nullptr, kPlain);
      return Object(Complex{*adopted.get<TensorId>()});
    }
    const bool copies = entry.form == Form::kCopy && item.is<TensorId>();
    return adopt(copies ? call.value(item) : item, record(position), &call, op.traits);
  };
  if (!result.is<List>()) return finish(result, 0);
  List items;
  for (const Object& item : *result.get<List>()) items.push_back(finish(item, items.size()));
  return items;
}

Object Interpreter::adopt(const Object& result, const Record& record, const Call* call,
                          int traits) {
  if (const auto* tensor = result.get<TensorId>()) {
    const Shape& own = memory_.type(*tensor).shape;
    const Shape shape = agreed_shape(b_, symbols_, record, own);
    if (shape == own) return result;
    return memory_.view(*tensor, shape, [](const Shape& at) { return at; });
  }
  if (!result.is<Value>()) {
    bind_number(symbols_, record, result);
    return result;
  }
  Value x = *result.get<Value>();
  // A few result types depend on the device that traced the graph, or on autocast.
  if (const auto* dtype = record.dtype.get<DType>(); dtype && *dtype != x.dtype()) {
    if (is_float(*dtype) != is_float(x.dtype())) {
      throw InputError("its result is {}, but the file records {}", to_string(x.dtype()),
                       to_string(*dtype));
    }
    x = b_.cast(x, *dtype);
  }
  const Shape shape = agreed_shape(b_, symbols_, record, x.shape());
  if (shape != x.shape()) x = b_.view(x, shape, [](const Shape& at) { return at; });
  const std::optional<Strides> strides = recorded_strides(symbols_, record, shape);
  return memory_.create(x, strides ? *strides : inferred_strides(shape, call, traits));
}

Object Interpreter::run_custom(const Node& node, const std::vector<Argument>& arguments) {
  std::vector<Value> operands;
  std::string attributes;
  for (size_t position = 0; position < arguments.size(); ++position) {
    const Argument& argument = arguments[position];
    const size_t before = operands.size();
    for (const Object& item : flatten(argument.value)) {
      if (const auto* tensor = item.get<TensorId>()) operands.push_back(memory_.read(*tensor));
      if (item.is_number() && !item.constant()) operands.push_back(number_as_tensor(b_, item));
    }
    if (operands.size() > before || !context_.has_plugin(node.target)) continue;
    const std::string key = argument.keyword.empty() ? std::to_string(position) : argument.keyword;
    attributes += fmt::format("{}{}: {}", attributes.empty() ? "" : ", ", json_string(key),
                              to_json(argument.value));
  }
  // An operator without results can only be there to change its operands.
  const bool changes_operands = node.results.empty() && node.line == 0;
  if (context_.has_plugin(node.target) &&
      (changes_operands || node.target.find("_.") != std::string::npos)) {
    throw InputError(
        "a plugin's operator cannot write to its operands; make it return new tensors");
  }
  std::vector<std::optional<Type>> hints(std::max<size_t>(node.results.size(), 1));
  for (size_t i = 0; i < hints.size(); ++i) hints[i] = recorded_type(symbols_, record_at(node, i));
  List results;
  for (const Value result : context_.custom(node.target, "{" + attributes + "}", operands, hints)) {
    results.push_back(adopt(result, {}, nullptr, kPlain));
  }
  return results.size() == 1 && !node.is_indexed ? results.front() : Object(results);
}

}  // namespace graphc::fx
