#include "ir/import/fx/python/overloads.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/support/error.h"

namespace graphc::fx::python {
namespace {

// Python's name, and the schema's.
constexpr std::pair<std::string_view, std::string_view> kKeywords[] = {
    {"input", "self"}, {"self", "input"}, {"x", "self"},   {"a", "self"},
    {"x1", "self"},    {"x2", "other"},   {"axis", "dim"}, {"keepdims", "keepdim"},
    {"other", "src"},  {"input", "A"},    {"A", "self"},   {"self", "A"},
    {"size", "shape"}, {"shape", "size"},
};

size_t position_of(const Operator& op, std::string_view name) {
  return std::ranges::find(op.parameters, name, &Parameter::name) - op.parameters.begin();
}

// The table has no types, but where overloads differ in kind, these names and defaults show it.
bool fits(const Parameter& parameter, const Object& value) {
  if (value.is_none() || value.is<Name>()) return true;
  const bool is_type = value.is<DType>() || value.is<ComplexType>();
  if (parameter.name.ends_with("dtype") != is_type) return false;
  if (parameter.name == "memory_format") return value.is<std::string>();
  if (parameter.name.starts_with("scales")) return !value.is<List>();
  if (parameter.name == "dim") return value.is<Size>() || value.is<List>();
  const bool is_flag = parameter.default_value && parameter.default_value->is<Condition>();
  return !is_flag || value.is<Condition>();
}

std::optional<Choice> first_fit(const std::vector<Overload>& overloads,
                                const Arguments& arguments) {
  for (const Overload& overload : overloads) {
    const Operator& op = *overload.entry.op;
    std::optional<List> bound = try_bind(op, arguments);
    if (bound && std::ranges::equal(op.parameters, *bound, fits)) {
      return Choice{&overload, std::move(*bound)};
    }
  }
  return std::nullopt;
}

// The positional arguments from `first` on as one list, if they can be sizes.
std::optional<Arguments> with_sizes_joined(const Arguments& arguments, size_t first) {
  Arguments joined;
  List sizes;
  for (const Argument& argument : arguments) {
    const Object& value = argument.value;
    if (!argument.keyword.empty() || joined.size() < first) {
      joined.push_back(argument);
    } else if (value.is<Size>() || value.is<Name>() || (value.is<TensorId>() && first > 0)) {
      sizes.push_back(value);
    } else {
      return std::nullopt;
    }
  }
  if (sizes.size() < 2) return std::nullopt;
  joined.insert(joined.begin() + static_cast<ptrdiff_t>(first), {"", std::move(sizes)});
  return joined;
}

}  // namespace

List values_of(const Arguments& arguments) {
  List values;
  values.reserve(arguments.size());
  for (const Argument& argument : arguments) values.push_back(argument.value);
  return values;
}

Arguments by_position(const List& values) {
  Arguments arguments;
  arguments.reserve(values.size());
  for (const Object& value : values) arguments.push_back({"", value});
  return arguments;
}

std::vector<Overload> overloads_of(const std::string& name) {
  const OperatorTable& table = OperatorTable::instance();
  std::vector<Overload> overloads;
  const auto add_those_of = [&](const std::string& prefix) {
    for (auto listed = table.entries().lower_bound(prefix);
         listed != table.entries().end() && listed->first.starts_with(prefix); ++listed) {
      const std::string target = name + "." + listed->first.substr(prefix.size());
      if (const auto entry = table.find(target)) overloads.push_back({target, *entry});
    }
  };
  add_those_of(name + ".");
  for (const std::string_view suffix : {"_", "_copy"}) {
    if (name.ends_with(suffix)) add_those_of(name.substr(0, name.size() - suffix.size()) + ".");
  }
  return overloads;
}

List bind(const Operator& op, const Arguments& arguments) {
  Arguments renamed = arguments;
  size_t positional = 0;
  for (Argument& argument : renamed) {
    positional += argument.keyword.empty();
    for (const auto& [spelled, listed] : kKeywords) {
      if (argument.keyword == spelled && position_of(op, spelled) == op.parameters.size() &&
          position_of(op, listed) < op.parameters.size()) {
        argument.keyword = listed;
      }
    }
    if (position_of(op, argument.keyword) < std::min(positional, op.parameters.size())) {
      throw InputError("argument '{}' is given twice", argument.keyword);
    }
  }
  return op.bind(renamed);
}

std::optional<List> try_bind(const Operator& op, const Arguments& arguments) {
  try {
    return python::bind(op, arguments);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Choice choose(const std::vector<Overload>& overloads, const Arguments& arguments) {
  if (auto choice = first_fit(overloads, arguments)) return std::move(*choice);
  for (const size_t first : {0, 1}) {
    const std::optional<Arguments> joined = with_sizes_joined(arguments, first);
    if (auto choice = joined ? first_fit(overloads, *joined) : std::nullopt) {
      return std::move(*choice);
    }
  }
  // Where there is nothing to choose, the schema or the lowering can say what is wrong.
  const Operator* only = overloads.front().entry.op;
  if (std::ranges::all_of(overloads, [&](const Overload& each) { return each.entry.op == only; })) {
    return {&overloads.front(), python::bind(*only, arguments)};
  }
  std::vector<std::string> given;
  given.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    given.push_back(fmt::format("{}{}{}", argument.keyword, argument.keyword.empty() ? "" : " = ",
                                argument.value.kind()));
  }
  const std::string& target = overloads.front().target;
  throw InputError("graphc has no overload of {} that takes ({})",
                   target.substr(0, target.rfind('.')), fmt::join(given, ", "));
}

}  // namespace graphc::fx::python
