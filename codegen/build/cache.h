// Build results on disk, found by a hash of everything that went into them. Many processes may
// share the cache. It only ever saves time: a damaged entry is rebuilt, and a failed write ignored.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace graphc {

// 32 hexadecimal digits.
std::string content_hash(std::string_view bytes);

class CacheKey {
 public:
  CacheKey& add(std::string_view part);
  CacheKey& add_all(const std::vector<std::string>& parts);
  // The file's name and text, and the templates that it includes.
  CacheKey& add_source(std::string_view path, std::string_view text);

  std::string hash() const { return content_hash(parts_); }

 private:
  std::string parts_;
};

class BuildCache {
 public:
  using Entry = std::vector<std::string>;

  // $GRAPHC_CACHE_DIR, else graphc/ in the XDG cache folder. Empty if there is no home either.
  static std::filesystem::path default_folder();

  // With an empty path, nothing is cached.
  explicit BuildCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  Entry find_or_build(const CacheKey& key, const std::function<Entry()>& build) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace graphc
