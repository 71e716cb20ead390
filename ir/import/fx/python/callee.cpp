#include "ir/import/fx/python/callee.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/python/plain_calls.h"

namespace graphc::fx::python {
namespace {

// Where PyTorch keeps a function, the library's name for that place, and how the names of its
// operators start. The first that matches counts.
struct Module {
  std::string_view path;
  std::string_view library;
  std::string_view operators = "aten.";
};

constexpr Module kModules[] = {
    {kMethod, "Tensor."},
    {"torch.nn.functional.", "F."},
    {"F.", "F."},
    {"torch.functional.", "torch."},
    {"torch._C._nn.", "nn."},
    {"torch._C._fft.", "torch."},
    {"torch._C._linalg.", "torch."},
    {"torch._C._special.", "torch."},
    {"torch._C._VariableFunctions.", "torch."},
    {"torch._VF.", "torch."},
    {"torch.fft.", "torch.fft_", "aten.fft_"},
    {"torch.linalg.", "torch.linalg_", "aten.linalg_"},
    {"torch.special.", "torch.special_", "aten.special_"},
    {"torch.", "torch."},
};

// The builtin behind a method such as __add__ or __and__.
const Builtin* find_special_method(const std::string& name) {
  if (name.size() < 5 || !name.starts_with("__") || !name.ends_with("__")) return nullptr;
  const std::string function = "operator." + name.substr(2, name.size() - 4);
  const Builtin* builtin = find_builtin(function);
  return builtin ? builtin : find_builtin(function + "_");
}

void add_effects(const Operator& op, bool in_place, const List& bound, Effects& effects) {
  if (bound.empty()) return;
  if (in_place || op.is(kView)) effects.aliased.push_back(bound.front());
  if (in_place && !op.is(kView)) effects.written.push_back(bound.front());
  if (op.is_inference(bound)) return;
  effects.draws |= op.is(kRandom);
  if (in_place && op.is(kRandom)) effects.written.push_back(bound.front());
  for (size_t i = 0; i < bound.size() && op.is(kUpdatesStatistics); ++i) {
    if (op.parameters[i].name.starts_with("running_")) effects.written.push_back(bound[i]);
  }
}

void add_effects(const Callee& callee, const Arguments& arguments, Effects& effects) {
  if (callee.builtin) {
    if (arguments.empty()) return;
    if (callee.builtin->use != Builtin::kReads) effects.aliased.push_back(arguments[0].value);
    if (callee.builtin->use == Builtin::kWrites) effects.written.push_back(arguments[0].value);
  } else if (const std::optional<List> bound = bind_to_definition(callee, arguments)) {
    const Definition& definition = *callee.definition;
    add_effects(definition.signature, asks_in_place(definition, *bound), *bound, effects);
  } else {
    // Overloads differ in what they take, and not in what they do to it.
    const Choice choice = choose(callee.overloads, arguments);
    const OperatorTable::Entry entry = choice.overload->entry;
    if (entry.form == OperatorTable::Form::kCopy) return;
    add_effects(*entry.op, entry.form == OperatorTable::Form::kInPlace, choice.arguments, effects);
  }
}

}  // namespace

Callee find_callee(const std::string& target) {
  if (const Builtin* builtin = find_builtin(target)) return {.builtin = builtin};
  if (const auto entry = OperatorTable::instance().find(target)) {
    return {.overloads = {{target, *entry}}};
  }
  for (const Module& module : kModules) {
    if (!target.starts_with(module.path)) continue;
    const std::string name = target.substr(module.path.size());
    Callee callee{.definition = find_definition(std::string(module.library) + name),
                  .overloads = overloads_of(std::string(module.operators) + name)};
    if (module.path == kMethod && !callee.definition) {
      callee.builtin = find_special_method(name);
      callee.definition = find_definition("torch." + name);
    }
    // The operator of the same name would read the arguments otherwise.
    if (module.library == "F." && callee.definition) callee.overloads.clear();
    return callee;
  }
  if (target.starts_with("operator.") || target.starts_with("math.")) return {};
  return {.definition = find_definition(target), .overloads = overloads_of(target)};
}

std::optional<List> bind_to_definition(const Callee& callee, const Arguments& arguments) {
  if (!callee.definition) return std::nullopt;
  Arguments packed = arguments;
  if (const std::optional<size_t> position = callee.definition->rest_position) {
    const auto end = std::ranges::find_if(
        packed, [](const Argument& argument) { return !argument.keyword.empty(); });
    const auto start = packed.begin() + std::min<ptrdiff_t>(*position, end - packed.begin());
    List rest;
    for (auto argument = start; argument != end; ++argument) rest.push_back(argument->value);
    const std::string& name = callee.definition->signature.parameters[*position].name;
    packed.insert(packed.erase(start, end), {name, std::move(rest)});
  }
  const Operator& signature = callee.definition->signature;
  return callee.overloads.empty() ? python::bind(signature, packed) : try_bind(signature, packed);
}

bool asks_in_place(const Definition& definition, const List& bound) {
  const std::vector<Parameter>& parameters = definition.signature.parameters;
  const auto found = std::ranges::find(parameters, "inplace", &Parameter::name);
  return found != parameters.end() && bound[found - parameters.begin()].constant() == 1.0;
}

Object take_out_argument(Arguments& arguments) {
  const auto found = std::ranges::find(arguments, "out", &Argument::keyword);
  if (found == arguments.end()) return {};
  Object out = std::move(found->value);
  arguments.erase(found);
  return out;
}

std::optional<Effects> effects_of(const Node& node) {
  const Callee callee = find_callee(node.target);
  if (!callee.is_known()) return std::nullopt;
  Arguments arguments = node.arguments;
  const Object out = take_out_argument(arguments);
  Effects effects{{out}, {out}};
  try {
    add_effects(callee, arguments, effects);
  } catch (const InputError&) {
    // Building the node reports it, with the node's name.
  }
  return effects;
}

}  // namespace graphc::fx::python
