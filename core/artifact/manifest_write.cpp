// manifest::to_json, declared in core/artifact/manifest_json.h.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/artifact/manifest_fields.h"
#include "core/artifact/manifest_json.h"
#include "core/artifact/runtime_features.h"
#include "core/size/conditions.h"
#include "core/support/error.h"
#include "core/support/json_text.h"

namespace graphc::manifest {
namespace {

constexpr size_t kLineWidth = 96;

// Values are put together from the inside out, as text.
std::string join(const std::vector<std::string>& items, std::string_view brackets, bool one_line) {
  std::string text(1, brackets[0]);
  for (const std::string& item : items) {
    if (text.size() > 1) text += one_line ? ", " : ",";
    if (!one_line) text += "\n  ";
    for (const char character : item) {
      text += character;
      if (character == '\n') text += "  ";
    }
  }
  if (!one_line && !items.empty()) text += '\n';
  return text + brackets[1];
}

bool fits(const std::vector<std::string>& items, size_t width) {
  size_t length = 0;
  for (const std::string& item : items) {
    length += item.size() + 2;
    if (length > width || item.find('\n') != std::string::npos) return false;
  }
  return true;
}

// How each member of a list is referred to.
template <typename Named>
std::vector<std::string> references_to(const std::vector<Named>& list) {
  std::unordered_map<std::string_view, int> counts;
  for (const Named& item : list) ++counts[item.name];
  std::vector<std::string> references;
  for (const Named& item : list) {
    const std::string quoted = json_string(item.name);
    // Names that are not UTF-8 could become equal once written.
    const bool unique = counts[item.name] == 1 && quoted.find("\uFFFD") == std::string::npos;
    references.push_back(unique ? quoted : std::to_string(references.size()));
  }
  return references;
}

class Writer {
 public:
  std::string write(const Manifest& manifest) {
    references(List::kKernels) = references_to(manifest.kernels);
    references(List::kFunctions) = references_to(manifest.functions);
    std::vector<std::string> members = members_of(manifest);
    members.insert(members.begin(), {fmt::format("\"format_version\": {}", kFormatVersion),
                                     "\"needs\": " + text(needed_features(manifest)),
                                     "\"symbols\": " + join(symbol_table_, "{}", false)});
    return join(members, "{}", false) + "\n";
  }

  void field(const char* key, const auto& member) { add(key, text(member)); }

  template <typename T>
  void optional(const char* key, const T& member) {
    if constexpr (requires { member.empty(); }) {
      if (!member.empty()) field(key, member);
    } else if (member != T{}) {
      field(key, member);
    }
  }

  template <typename T>
  void optional(const char* key, const T& member, const T& usual) {
    if (member != usual) field(key, member);
  }

  void reference(const char* key, int position, List list) { add(key, refer(position, list)); }

  void reference(const char* key, const std::vector<int>& positions, List list) {
    std::vector<std::string> items;
    items.reserve(positions.size());
    for (const int position : positions) items.push_back(refer(position, list));
    add(key, join(items, "[]", true));
  }

 private:
  std::vector<std::string>& references(List list) { return references_[static_cast<int>(list)]; }

  std::string refer(int position, List list) {
    const bool known = position >= 0 && position < std::ssize(references(list));
    return known ? references(list)[position] : std::to_string(position);
  }

  void add(std::string_view key, const std::string& value) {
    members_.push_back(json_string(key) + ": " + value);
  }

  template <typename Struct>
  std::vector<std::string> members_of(const Struct& object) {
    if constexpr (std::is_same_v<Struct, Function>) {
      references(List::kBuffers) = references_to(object.buffers);
    }
    std::vector<std::string> outer = std::exchange(members_, {});
    fields(*this, const_cast<Struct&>(object));  // only the reader writes through it
    return std::exchange(members_, std::move(outer));
  }

  static std::string text(bool value) { return value ? "true" : "false"; }
  static std::string text(int value) { return std::to_string(value); }
  static std::string text(int64_t value) { return std::to_string(value); }
  static std::string text(const std::string& value) { return json_string(value); }
  static std::string text(DType dtype) { return json_string(to_string(dtype)); }
  static std::string text(Device device) { return json_string(to_string(device)); }
  static std::string text(Storage storage) {
    return json_string(kStorageNames.at(static_cast<size_t>(storage)));
  }

  template <typename T>
  std::string text(const std::map<std::string, T>& map) {
    std::vector<std::string> items;
    items.reserve(map.size());
    for (const auto& [key, value] : map) items.push_back(text(key) + ": " + text(value));
    return join(items, "{}", fits(items, kLineWidth));
  }

  std::string text(Size size) {
    if (size.is_constant()) return text(size.value());
    SizeSubstitution renames;
    for (const Size symbol : size.symbols()) {
      const Size written = declare(symbol);
      if (written.name() != symbol.name()) renames.emplace(symbol, written);
    }
    return text(arithmetic_text(renames.empty() ? size : size.substitute(renames)));
  }

  std::string text(const Step& step) {
    return std::visit([this](const auto& action) { return this->text(action); }, step.action);
  }

  template <typename T>
  std::string text(const std::vector<T>& list) {
    std::vector<std::string> items;
    items.reserve(list.size());
    for (const T& item : list) items.push_back(text(item));
    const bool of_objects = !items.empty() && items[0].starts_with('{');
    const bool of_records = of_objects && !std::is_same_v<T, KernelParameter>;
    return join(items, "[]", !of_records && fits(items, kLineWidth));
  }

  template <typename Struct>
  std::string text(const Struct& object) {
    const std::vector<std::string> members = members_of(object);
    constexpr bool kIsLarge = std::is_same_v<Struct, Kernel> || std::is_same_v<Struct, Function> ||
                              std::is_same_v<Struct, PartitionReport>;
    return join(members, "{}", !kIsLarge && fits(members, std::string::npos));
  }

  // Enters a symbol in the table, and returns it under the name that it has there.
  Size declare(Size symbol) {
    if (const auto found = symbols_.find(symbol); found != symbols_.end()) return found->second;
    std::string name = symbol.name();
    for (int suffix = 2; !symbol_names_.insert(name).second; ++suffix) {
      name = fmt::format("{}_{}", symbol.name(), suffix);
    }
    const Range range = symbol.range();
    std::vector<std::string> bounds;
    if (range.min != -kUnbounded) bounds.push_back("\"min\": " + text(range.min));
    if (range.max != kUnbounded) bounds.push_back("\"max\": " + text(range.max));
    symbol_table_.push_back(text(name) + ": " + join(bounds, "{}", true));
    return symbols_[symbol] = name == symbol.name() ? symbol : Size::symbol(name, range);
  }

  std::vector<std::string> members_;  // of the object being written
  std::array<std::vector<std::string>, 3> references_;
  SizeSubstitution symbols_;
  std::set<std::string> symbol_names_;
  std::vector<std::string> symbol_table_;
};

}  // namespace

std::string to_json(const Manifest& manifest) {
  return Writer().write(manifest);
}

}  // namespace graphc::manifest
