#include "codegen/toolchain/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <random>

#include "codegen/toolchain/templates.h"
#include "core/support/error.h"
#include "core/support/files.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

// Change it whenever the same key should give another entry.
constexpr std::string_view kLayoutVersion = "v1";
constexpr size_t kHashDigits = 32;
constexpr size_t kFolderDigits = 2;

// The length keeps ("ab", "c") apart from ("a", "bc").
void append_part(std::string& parts, std::string_view part) {
  parts += fmt::format("{}:", part.size());
  parts += part;
}

std::optional<BuildCache::Entry> split_parts(std::string_view parts) {
  BuildCache::Entry entry;
  while (!parts.empty()) {
    size_t length = 0;
    const char* colon = std::from_chars(parts.data(), parts.data() + parts.size(), length).ptr;
    const size_t start = colon - parts.data() + 1;
    if (start > parts.size() || length > parts.size() - start) return std::nullopt;
    entry.emplace_back(parts.substr(start, length));
    parts.remove_prefix(start + length);
  }
  return entry;
}

// A file is a checksum of the rest, then its own key and the entry as parts.
std::optional<BuildCache::Entry> read_entry(const fs::path& path, std::string_view hash) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  SharedBytes file;
  try {
    file = map_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (file.size() < kHashDigits) return std::nullopt;
  const std::string_view parts = file.text().substr(kHashDigits);
  if (!file.text().starts_with(content_hash(parts))) return std::nullopt;
  std::optional<BuildCache::Entry> entry = split_parts(parts);
  if (!entry || entry->empty() || entry->front() != hash) return std::nullopt;
  entry->erase(entry->begin());
  return entry;
}

void write_entry(const fs::path& path, std::string_view hash, const BuildCache::Entry& entry) {
  std::string parts;
  append_part(parts, hash);
  for (const std::string& part : entry) append_part(parts, part);
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  try {
    write_file_atomically(path, content_hash(parts) + parts);
  } catch (const Error&) {
    return;  // a read-only or full cache must not fail the build
  }
}

// Mounts such as noatime leave this to the reader.
void mark_as_used(const fs::path& path) {
  const timespec times[] = {{0, UTIME_NOW}, {0, UTIME_OMIT}};
  utimensat(AT_FDCWD, path.c_str(), times, 0);
}

struct StoredEntry {
  std::pair<time_t, long> last_use;
  int64_t bytes;
  fs::path path;
};

// Other processes may add and remove entries meanwhile. A file of any other name is not the
// cache's.
std::vector<StoredEntry> stored_entries(const fs::path& folder) {
  const auto each_in = [](const fs::path& parent, size_t digits, const auto& visit) {
    std::error_code error;
    for (fs::directory_iterator at(parent, error), end; !error && at != end; at.increment(error)) {
      const std::string name = at->path().filename();
      if (name.size() == digits && name.find_first_not_of("0123456789abcdef") == name.npos) {
        visit(at->path());
      }
    }
  };
  std::vector<StoredEntry> entries;
  each_in(folder, kFolderDigits, [&](const fs::path& subfolder) {
    each_in(subfolder, kHashDigits - kFolderDigits, [&](const fs::path& path) {
      if (struct stat status; lstat(path.c_str(), &status) == 0) {
        entries.push_back({{status.st_atim.tv_sec, status.st_atim.tv_nsec}, status.st_size, path});
      }
    });
  });
  return entries;
}

fs::path path_in_environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace

std::string content_hash(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

CacheKey& CacheKey::add(std::string_view part) {
  append_part(parts_, part);
  return *this;
}

CacheKey& CacheKey::add_all(const std::vector<std::string>& parts) {
  add(std::to_string(parts.size()));
  for (const std::string& part : parts) add(part);
  return *this;
}

CacheKey& CacheKey::add_source(std::string_view path, std::string_view text) {
  add(path).add(text);
  for (const Template& included : included_templates(text)) add(included.name).add(included.text);
  return *this;
}

fs::path BuildCache::default_folder() {
  if (fs::path own = path_in_environment("GRAPHC_CACHE_DIR"); !own.empty()) return own;
  if (fs::path xdg = path_in_environment("XDG_CACHE_HOME"); xdg.is_absolute())
    return xdg / "graphc";
  if (fs::path home = path_in_environment("HOME"); !home.empty()) return home / ".cache/graphc";
  return {};
}

int64_t BuildCache::default_limit() {
  const char* given = std::getenv("GRAPHC_CACHE_MIB");
  const std::string_view text = given != nullptr && *given != '\0' ? given : "1024";
  uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw InputError("GRAPHC_CACHE_MIB: '{}' is not a number of mebibytes, such as 1024", text);
  }
  return int64_t{mebibytes} << 20;
}

BuildCache::Entry BuildCache::find_or_build(const CacheKey& key,
                                            const std::function<Entry()>& build) const {
  if (folder_.empty()) return build();
  const std::string hash = key.hash();
  const fs::path path =
      folder_ / kLayoutVersion / hash.substr(0, kFolderDigits) / hash.substr(kFolderDigits);
  if (std::optional<Entry> found = read_entry(path, hash)) {
    mark_as_used(path);
    return *std::move(found);
  }
  Entry built = build();
  write_entry(path, hash, built);
  for (const std::string& part : built) added_bytes_ += std::ssize(part);
  return built;
}

// It takes no lock: a reader keeps an entry that it has opened, and builds one that has gone.
void BuildCache::trim() const {
  std::random_device chance;
  if (added_bytes_ <= std::uniform_int_distribution<int64_t>(0, limit_ / 64)(chance)) return;
  std::vector<StoredEntry> entries = stored_entries(folder_ / kLayoutVersion);
  std::ranges::sort(entries, std::greater(), &StoredEntry::last_use);
  int64_t bytes = 0;
  std::error_code ignored;
  for (const StoredEntry& entry : entries) {
    bytes += entry.bytes;
    if (bytes > limit_) fs::remove(entry.path, ignored);
  }
}

}  // namespace graphc
