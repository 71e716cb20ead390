#include "ir/import/fx/operators.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/text/python_syntax.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

bool only_places_tensor(std::string_view keyword) {
  return keyword == "device" || keyword == "layout" || keyword == "pin_memory" ||
         keyword == "non_blocking" || keyword == "requires_grad" || keyword == "generator";
}

std::vector<Parameter> parse_parameters(std::string_view text) {
  std::vector<Parameter> parameters;
  for (const Expression& part : parse_expression(fmt::format("[{}]", text)).parts) {
    if (part.keyword.empty()) {
      parameters.push_back({part.text, std::nullopt});
    } else if (part.kind == Expression::Kind::kList) {
      List items;
      for (const Expression& item : part.parts) items.push_back(item.literal);
      parameters.push_back({part.keyword, items});
    } else {
      parameters.push_back({part.keyword, part.literal});
    }
  }
  return parameters;
}

// "aten.add" for "aten.add_", and "aten.__and__" for "aten.__iand__".
std::optional<std::string> out_of_place(std::string name) {
  if (name.ends_with("__")) {
    const size_t marker = name.find(".__i");
    return marker == std::string::npos ? std::nullopt : std::optional(name.erase(marker + 3, 1));
  }
  if (!name.ends_with('_')) return std::nullopt;
  name.pop_back();
  return name;
}

}  // namespace

List Operator::bind(const std::vector<Argument>& arguments) const {
  std::vector<const Object*> given(parameters.size());
  size_t position = 0;
  for (const Argument& argument : arguments) {
    const size_t slot = argument.keyword.empty()
                            ? position++
                            : std::ranges::find(parameters, argument.keyword, &Parameter::name) -
                                  parameters.begin();
    if (slot < given.size()) {
      given[slot] = &argument.value;
    } else if (argument.keyword.empty()) {
      throw InputError("it takes at most {} arguments", parameters.size());
    } else if (!only_places_tensor(argument.keyword) && !argument.value.is_none()) {
      throw InputError("graphc does not know its argument '{}'", argument.keyword);
    }
  }
  List bound;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!given[i] && !parameters[i].default_value) {
      throw InputError("argument '{}' is missing", parameters[i].name);
    }
    bound.push_back(given[i] ? *given[i] : *parameters[i].default_value);
  }
  return bound;
}

bool Operator::is_inference(const List& bound) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_switch = parameters[i].name == "train" || parameters[i].name == "training";
    if (is_switch && bound[i].constant() == 0.0) return true;
  }
  return false;
}

OperatorTable::OperatorTable() {
  for (const auto add_group : {add_activations,    add_arithmetic,
                               add_attention,      add_complex,
                               add_convolutions,   add_elementary_functions,
                               add_factories,      add_indexing,
                               add_losses,         add_metadata,
                               add_movement,       add_normalization,
                               add_pooling,        add_products,
                               add_quantization,   add_random,
                               add_recurrent,      add_reductions,
                               add_resampling,     add_sorting,
                               add_views,          add_vision,
                               add_linear_algebra, add_fourier,
                               add_short_time,     add_vmap}) {
    add_group(*this);
  }
}

const OperatorTable& OperatorTable::instance() {
  static const OperatorTable table;
  return table;
}

void OperatorTable::add_entry(std::string_view names, std::string_view parameters, int traits,
                              Lowering lower) {
  operators_.push_back({parse_parameters(parameters), lower, traits});
  for (std::string name : split_list(names, " ")) {
    const size_t dot = name.find('.');
    const std::string overloads = dot == std::string::npos ? "default" : name.substr(dot + 1);
    name = name.substr(0, dot);
    const size_t scope = name.find("::");
    name = scope == std::string::npos ? "aten." + name : name.replace(scope, 2, ".");
    for (const std::string& overload : split_list(overloads, "|")) {
      const bool is_new = by_name_.emplace(name + "." + overload, &operators_.back()).second;
      GRAPHC_CHECK(is_new, "{}.{} is listed twice", name, overload);
    }
  }
}

std::optional<OperatorTable::Entry> OperatorTable::find(const std::string& target) const {
  const auto listed = [&](const std::string& name) {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  };
  const size_t dot = target.rfind('.');
  if (dot == std::string::npos) return std::nullopt;
  const std::string name = target.substr(0, dot);
  const std::string overload = target.substr(dot);
  const std::optional<std::string> functional = out_of_place(name);
  if (const Operator* op = listed(target)) {
    return Entry{op, functional ? Form::kInPlace : Form::kAsListed};
  }
  if (const Operator* op = functional ? listed(*functional + overload) : nullptr) {
    return Entry{op, Form::kInPlace};
  }
  constexpr std::string_view kCopy = "_copy";
  if (!name.ends_with(kCopy)) return std::nullopt;
  const Operator* view = listed(name.substr(0, name.size() - kCopy.size()) + overload);
  return view && view->is(kView) ? std::optional(Entry{view, Form::kCopy}) : std::nullopt;
}

}  // namespace graphc::fx
