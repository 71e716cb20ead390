#include "ir/import/fx/python/float_inputs.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "core/support/error.h"
#include "ir/import/fx/python/callee.h"
#include "ir/import/fx/python/weight_names.h"

namespace graphc::fx::python {
namespace {

bool is_python_float(const Record& record) {
  const auto* dtype = record.dtype.get<DType>();
  return is_dynamo_name(record.name) && record.kind == Record::Kind::kTensor &&
         record.sizes.empty() && dtype && *dtype == DType::kF64;
}

std::optional<double> traced_value(const Node& node) {
  if (node.results.size() != 1 || node.results[0].kind != Record::Kind::kNumber)
    return std::nullopt;
  const std::string& text = node.results[0].sizes.front();
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The node's arguments, without those that only training reads.
List arguments_read(const Node& node) {
  List all = values_of(node.arguments);
  const Callee callee = find_callee(node.target);
  try {
    std::optional<List> bound = bind_to_definition(callee, node.arguments);
    if (!bound || !callee.definition->signature.is_inference(*bound)) return all;
    for (size_t i = 0; i < bound->size(); ++i) {
      const std::string& name = callee.definition->signature.parameters[i].name;
      if (name == "p" || name == "dropout_p" || name == "momentum") (*bound)[i] = Object();
    }
    return *bound;
  } catch (const InputError&) {
    return all;  // building the node reports it
  }
}

// One assertion for all, so that a run waits once.
void append_check(Graph& graph, const std::set<ProgramInput*>& fixed) {
  constexpr double kPrintedPrecision = 1e-14;
  const auto append = [&](std::string name, std::string target, const List& arguments) {
    graph.nodes.push_back({name, std::move(target), by_position(arguments)});
    return Name{std::move(name)};
  };
  Object all = Condition{1};
  for (const ProgramInput* input : fixed) {
    const std::string& name = input->record.name;
    const Name agrees = append(name + ".agrees", "aten.isclose.default",
                               {Name{name}, input->value, kPrintedPrecision, 0.0});
    all = append(name + ".so_far", "aten.logical_and.default", {agrees, all});
  }
  append("floats.check", "aten._assert_async.msg",
         {all, fmt::format("an f64[] input such as '{}' differs from the value that the graph was "
                           "traced for; leave those inputs out",
                           (*fixed.begin())->record.name)});
}

}  // namespace

void settle_float_inputs(Program& program) {
  std::map<std::string, ProgramInput*> floats;  // by the names of the tensors and their numbers
  for (ProgramInput& input : program.inputs) {
    if (is_python_float(input.record)) floats[input.record.name] = &input;
  }
  if (floats.empty()) return;
  const auto input_named = [&](const Object& object) {
    const auto* name = object.get<Name>();
    const auto found = name ? floats.find(name->text) : floats.end();
    return found == floats.end() ? nullptr : found->second;
  };
  std::set<ProgramInput*> fixed;
  std::set<const ProgramInput*> read;
  const auto note_reads = [&](const Object& object) {
    for (const Object& item : flatten(object)) read.insert(input_named(item));
  };
  for (Node& node : program.main.nodes) {
    ProgramInput* input =
        node.arguments.size() == 1 ? input_named(node.arguments[0].value) : nullptr;
    const bool is_item = node.target == "torch.Tensor.item";
    if (!input || (!is_item && node.target != kIdentity)) {
      note_reads(arguments_read(node));
    } else if (const std::optional<double> value = is_item ? traced_value(node) : std::nullopt) {
      node.target = kIdentity;
      node.arguments[0].value = input->value = *value;
      fixed.insert(input);
    } else {
      floats[node.name] = input;
    }
  }
  note_reads(program.main.result);
  for (const auto& [name, input] : floats) {
    if (!read.contains(input) && !fixed.contains(input)) input->value = 0.0;
  }
  if (!fixed.empty()) append_check(program.main, fixed);
}

}  // namespace graphc::fx::python
