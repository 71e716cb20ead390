#include "ir/import/onnx/external_data.h"

#include <charconv>
#include <optional>

#include "core/support/error.h"

namespace graphc::onnx {
namespace {

namespace fs = std::filesystem;

bool leaves(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.begin() == "..";
}

// The file that `location` names, with links followed. It must lie under the model's folder. If the
// model is itself a link, as in a Hugging Face cache, the folder that it leads to counts too.
fs::path external_file(const fs::path& model, std::string_view location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (leaves(relative) || location.find('\0') != location.npos) {
    throw InputError("external data must lie in the model's folder or below, not at '{}'",
                     location.substr(0, location.find('\0')));
  }
  const fs::path folder = fs::absolute(model).parent_path();
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    throw InputError(
        "cannot read {}: {}; the model keeps its weights there, so put that file beside it",
        (model.parent_path() / relative).string(), error.message());
  }
  // A path that cannot be resolved, such as a pipe's, is empty and holds nothing.
  if (leaves(file.lexically_relative(fs::canonical(folder, error))) &&
      leaves(file.lexically_relative(fs::canonical(model, error).parent_path()))) {
    throw InputError(
        "the external data '{}' is a link out of the model's folder; move the file there, or make "
        "a hard link",
        location);
  }
  if (!fs::is_regular_file(file, error)) {
    throw InputError("the external data '{}' is no file; put the weights' file there", location);
  }
  return file;
}

std::optional<size_t> external_number(const ExternalData::Entries& entries, std::string_view key) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return std::nullopt;
  const char* end = entry->second.data() + entry->second.size();
  size_t number = 0;
  const auto parsed = std::from_chars(entry->second.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw InputError("the external data's {} '{}' is not a number", key, entry->second);
  }
  return number;
}

}  // namespace

SharedBytes ExternalData::read(const Entries& entries, size_t expected) {
  const auto entry = entries.find("location");
  const std::string_view location = entry == entries.end() ? "" : entry->second;
  if (!files_.contains(location)) files_[location] = map_file(external_file(model_, location));
  const SharedBytes& file = files_[location];
  if (file.text().starts_with("version https://git-lfs")) {
    throw InputError("'{}' is a Git LFS pointer; run `git lfs pull` to get the weights", location);
  }
  const size_t offset = external_number(entries, "offset").value_or(0);
  size_t length = external_number(entries, "length").value_or(0);
  if (length == 0) length = expected;
  if (offset > file.size() || length > file.size() - offset) {
    throw InputError("'{}' is truncated: it has {} bytes, and the data takes {} from offset {}",
                     location, file.size(), length, offset);
  }
  return file.slice(offset, length);
}

}  // namespace graphc::onnx
