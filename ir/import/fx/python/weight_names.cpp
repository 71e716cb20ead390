#include "ir/import/fx/python/weight_names.h"

#include <algorithm>
#include <cctype>

#include "core/support/limits.h"

namespace graphc::fx::python {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kModulesMark = "_modules_";
constexpr std::string_view kParameters = "_parameters_";
constexpr std::string_view kBuffers = "_buffers_";

// Where the variable that holds the module ends.
size_t first_marker(std::string_view name) {
  return std::min({name.find(kModulesMark, 2), name.find(kParameters, 2), name.find(kBuffers, 2)});
}

// Each run of other characters is one underscore, and none is last.
std::string squeezed(std::string_view text) {
  std::string name;
  for (const unsigned char c : text) {
    if (std::isalnum(c)) {
      name += static_cast<char>(c);
    } else if (!name.ends_with('_')) {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name;
}

// Dynamo tells equal spellings apart by a number, as in L_self_parameters_w__0.
std::string_view without_number(std::string_view name) {
  const size_t gap = name.rfind("__");
  const bool is_numbered = gap != npos && name.find_first_not_of("0123456789", gap + 2) == npos;
  return is_numbered ? name.substr(0, gap) : name;
}

}  // namespace

bool is_dynamo_name(std::string_view name) {
  return name.starts_with("L_") || name.starts_with("G_");
}

std::optional<std::string> likely_weight_name(std::string_view placeholder) {
  const bool is_weight =
      placeholder.find(kParameters) != npos || placeholder.find(kBuffers) != npos;
  if (!is_dynamo_name(placeholder) || !is_weight || !placeholder.ends_with('_'))
    return std::nullopt;
  placeholder.remove_suffix(1);
  std::string name;
  for (size_t at = first_marker(placeholder); at != npos;) {
    placeholder.remove_prefix(placeholder.find('_', at + 1));
    at = first_marker(placeholder);
    name.append(name.empty() ? "" : ".").append(placeholder.substr(0, at).substr(1));
  }
  return name.empty() ? std::nullopt : std::optional(name);
}

ModuleMembers::ModuleMembers(const Program& program) {
  // A plain attribute has no marker, so only its variable tells it from an argument.
  std::set<std::string> modules = {"L_self"};
  for (const ProgramInput& input : program.inputs) {
    const std::string& name = input.record.name;
    if (is_dynamo_name(name) && first_marker(name) != npos) {
      modules.insert(name.substr(0, first_marker(name)));
    }
  }
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Record& record = program.inputs[i].record;
    if (!is_dynamo_name(record.name) || record.kind == Record::Kind::kNumber) continue;
    const std::string name = squeezed(without_number(record.name));
    for (size_t end = name.find('_', 2); end != npos; end = name.find('_', end + 1)) {
      if (end > first_marker(name)) break;
      if (modules.contains(name.substr(0, end))) by_path_.emplace(name.substr(end), i);
    }
  }
}

std::vector<size_t> ModuleMembers::named(std::string_view name) const {
  std::vector<size_t> found;
  const auto look_up = [&](const std::string& path) {
    const auto [first, last] = by_path_.equal_range(squeezed(path));
    for (auto entry = first; entry != last; ++entry) found.push_back(entry->second);
  };
  if (!limits::kNesting.allows(std::ranges::count(name, '.'))) return found;
  // Some submodules, and then a parameter, a buffer, or plain attributes and items.
  std::string modules;
  for (size_t dot = 0; dot != npos; name.remove_prefix(dot + 1)) {
    dot = name.find('.');
    look_up(fmt::format("{}_{}", modules, name));
    if (dot == npos) {
      for (const std::string_view marker : {kParameters, kBuffers}) {
        look_up(fmt::format("{}{}{}", modules, marker, name));
      }
    }
    modules.append(kModulesMark).append(name.substr(0, dot));
  }
  return found;
}

std::set<std::string> embedding_tables(const Graph& graph) {
  std::map<std::string, std::string> sources;
  std::set<std::string> tables;
  for (const Node& node : graph.nodes) {
    const size_t position = node.target == "torch.nn.functional.embedding" ? 1 : 0;
    const Name* name =
        position < node.arguments.size() ? node.arguments[position].value.get<Name>() : nullptr;
    if (!name) continue;
    if (node.target == kIdentity) sources[node.name] = name->text;
    if (position == 1)
      tables.insert(sources.contains(name->text) ? sources[name->text] : name->text);
  }
  return tables;
}

}  // namespace graphc::fx::python
