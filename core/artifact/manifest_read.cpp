// manifest::from_json and manifest::read, declared in core/artifact/manifest_json.h.
#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "core/artifact/manifest_fields.h"
#include "core/artifact/manifest_format_1.h"
#include "core/artifact/manifest_json.h"
#include "core/artifact/runtime_features.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/json_text.h"
#include "core/support/limits.h"

namespace graphc::manifest {
namespace {

using Json = nlohmann::json;

void expect(bool holds, std::string_view what) {
  if (!holds) throw InputError("expected {}", what);
}

const std::string& string_of(const Json& json) {
  expect(json.is_string(), "a string");
  return json.get_ref<const std::string&>();
}

const Json& member_of(const Json& object, const char* key) {
  expect(object.is_object(), "an object");
  const auto found = object.find(key);
  if (found == object.end()) throw InputError("\"{}\" is missing", key);
  return *found;
}

class Reader {
 public:
  Manifest read(const Json& root) {
    object_ = &root;
    field("format_version", version_);
    if (version_ > kFormatVersion) {
      throw InputError(
          "it has format version {}, and this graphc reads up to version {}; update graphc, or "
          "compile the model again with this one",
          version_, kFormatVersion);
    }
    expect(version_ >= 1, "a format_version of at least 1");
    std::vector<std::string> needs;
    optional("needs", needs);
    require_features(needs);
    read_symbols(member_of(root, "symbols"));
    index_names(member_of(root, "kernels"), List::kKernels);
    index_names(member_of(root, "functions"), List::kFunctions);
    Manifest manifest;
    parse(root, manifest);
    return manifest;
  }

  void field(const char* key, auto& member) {
    const Json& json = member_of(*object_, key);
    try {
      parse(json, member);
    } catch (Error& error) {
      error.add_context(key);
      throw;
    }
  }

  void optional(const char* key, auto& member) {
    if (object_->contains(key)) field(key, member);
  }

  void optional(const char* key, auto& member, const auto& /*usual*/) { optional(key, member); }

  void reference(const char* key, int& position, List list) {
    position = resolve(member_of(*object_, key), list);
  }

  void reference(const char* key, std::vector<int>& positions, List list) {
    const Json& json = member_of(*object_, key);
    expect(json.is_array(), "a list");
    for (const Json& item : json) positions.push_back(resolve(item, list));
  }

 private:
  using Positions = std::unordered_map<std::string_view, int>;

  void read_symbols(const Json& table) {
    expect(table.is_object(), "an object of symbols");
    for (const auto& [name, bounds] : table.get_ref<const Json::object_t&>()) {
      Range range;
      object_ = &bounds;
      optional("min", range.min);
      optional("max", range.max);
      const auto in_identifier = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
      if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
          !std::all_of(name.begin(), name.end(), in_identifier) || range.min > range.max) {
        throw InputError("the symbol '{}' has an impossible name or range", name);
      }
      symbols_.emplace(name, Size::symbol(name, range));
    }
  }

  void index_names(const Json& items, List list) {
    expect(items.is_array(), "a list");
    Positions positions;
    int position = 0;
    for (const Json& item : items) positions[string_of(member_of(item, "name"))] = position++;
    positions_[static_cast<int>(list)] = std::move(positions);
  }

  int resolve(const Json& json, List list) const {
    int position = 0;
    if (!json.is_string()) return parse(json, position), position;
    const Positions& positions = positions_[static_cast<int>(list)];
    const auto found = positions.find(string_of(json));
    if (found == positions.end()) throw InputError("'{}' is not defined", string_of(json));
    return found->second;
  }

  static void parse(const Json& json, bool& value) {
    expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  }

  static void parse(const Json& json, int64_t& value) {
    expect(json.is_number_integer(), "an integer");
    value = json.get<int64_t>();
  }

  static void parse(const Json& json, int& value) {
    int64_t wide = 0;
    parse(json, wide);
    expect(std::in_range<int>(wide), "a 32-bit integer");
    value = static_cast<int>(wide);
  }

  static void parse(const Json& json, std::string& value) { value = string_of(json); }

  static void parse(const Json& json, DType& dtype) {
    const std::optional<DType> parsed = parse_dtype(string_of(json));
    expect(parsed.has_value(), "an element type");
    dtype = *parsed;
  }

  static void parse(const Json& json, Device& device) {
    device = string_of(json) == to_string(Device::kCuda) ? Device::kCuda : Device::kHost;
    expect(string_of(json) == to_string(device), "cuda or host");
  }

  static void parse(const Json& json, Storage& storage) {
    const auto* found = std::find(kStorageNames.begin(), kStorageNames.end(), string_of(json));
    expect(found != kStorageNames.end(), "a kind of storage");
    storage = static_cast<Storage>(found - kStorageNames.begin());
  }

  template <typename T>
  void parse(const Json& json, std::map<std::string, T>& map) {
    expect(json.is_object(), "an object");
    for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
      parse(value, map[key]);
    }
  }

  void parse(const Json& json, Size& size) {
    if (json.is_number_integer()) {
      size = json.get<int64_t>();
      return;
    }
    // The same few sizes recur throughout a model.
    const auto [known, added] = sizes_.try_emplace(string_of(json));
    if (added) {
      known->second = parse_size(known->first, [this](std::string_view name) {
        const auto found = symbols_.find(name);
        if (found == symbols_.end()) throw InputError("the symbol '{}' is not declared", name);
        return found->second;
      });
    }
    size = known->second;
  }

  template <size_t kKind = 0>
  void parse(const Json& json, Step& step) {
    if constexpr (kKind == kStepKeys.size()) {
      throw InputError("a step is of no known kind");
    } else if (json.contains(kStepKeys[kKind])) {
      limits::kStepNesting.check(++depth_);
      parse(json, step.action.emplace<kKind>());
      --depth_;
    } else {
      parse<kKind + 1>(json, step);
    }
  }

  template <typename T>
  void parse(const Json& json, std::vector<T>& list) {
    expect(json.is_array(), "a list");
    list.reserve(json.size());
    for (const Json& item : json) parse(item, list.emplace_back());
  }

  template <typename Struct>
  void parse(const Json& json, Struct& object) {
    expect(json.is_object(), "an object");
    if constexpr (std::is_same_v<Struct, Function>) {
      index_names(member_of(json, "buffers"), List::kBuffers);
    }
    const Json* outer = std::exchange(object_, &json);
    fields(*this, object);
    if constexpr (requires { format_1::migrate(*this, object); }) {
      if (version_ == 1) format_1::migrate(*this, object);
    }
    object_ = outer;
  }

  const Json* object_ = nullptr;  // the one being read
  int64_t version_ = 0;
  int depth_ = 0;
  std::array<Positions, 3> positions_;
  std::unordered_map<std::string_view, Size> symbols_;
  std::unordered_map<std::string_view, Size> sizes_;
};

}  // namespace

Manifest from_json(std::string_view text) {
  check_json_limits(text);
  const Json root = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) throw InputError("it is not JSON; it may be cut short or damaged");
  Manifest manifest = Reader().read(root);
  validate(manifest);
  return manifest;
}

Manifest read(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kManifestFile;
  std::error_code error;
  if (!std::filesystem::exists(folder, error) && !error) {
    throw InputError("{} does not exist; `graphc compile MODEL -o DIR` makes an artifact",
                     folder.string());
  }
  if (!std::filesystem::exists(path, error) && !error) {
    throw InputError("{} is not an artifact, a folder with a {}; `graphc compile` makes one",
                     folder.string(), kManifestFile);
  }
  const SharedBytes file = map_file(path);
  try {
    return from_json(file.text());
  } catch (Error& failure) {
    failure.add_context(path.string());
    throw;
  }
}

}  // namespace graphc::manifest
