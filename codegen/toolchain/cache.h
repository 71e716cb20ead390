// Build results on disk, found by a hash of everything that went into them. Many processes may
// share the cache. It only ever saves time: a damaged entry is rebuilt, and a failed write ignored.
#pragma once

#include <atomic>
#include <cstdint>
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

  // $GRAPHC_CACHE_MIB in bytes, else 1 GiB. Throws InputError if that is no number.
  static int64_t default_limit();

  // With an empty path, nothing is cached.
  BuildCache(std::filesystem::path folder, int64_t limit)
      : folder_(std::move(folder)), limit_(limit) {}

  Entry find_or_build(const CacheKey& key, const std::function<Entry()>& build) const;
  // Removes the entries unused for longest until the rest fit the limit. That lists them all, so
  // it is done by chance, about once for each 64th of the limit that has been added.
  void trim() const;

 private:
  std::filesystem::path folder_;
  int64_t limit_;
  mutable std::atomic<int64_t> added_bytes_ = 0;
};

}  // namespace graphc
