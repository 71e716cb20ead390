#include "core/checksums.h"

// So that the runtime needs no library for it.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <sstream>
#include <system_error>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/manifest_json.h"
#include "core/sync.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 4 << 20;
constexpr size_t kMostThreads = 8;  // by then, memory is the limit

enum class Pages { kKeep, kRelease };

// The hash of the chunks' hashes, so that threads can share the work.
std::string checksum(std::span<const std::byte> bytes, Pages pages) {
  std::vector<uint64_t> hashes((bytes.size() + kChunkBytes - 1) / kChunkBytes);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < hashes.size(); index = next++) {
      const std::span rest = bytes.subspan(index * kChunkBytes);
      const std::span chunk = rest.first(std::min(kChunkBytes, rest.size()));
      hashes[index] = XXH3_64bits(chunk.data(), chunk.size());
      if (pages == Pages::kRelease) release_mapped_pages(chunk);
    }
  };
  std::vector<std::jthread> helpers;
  size_t threads = std::min(hashes.size(), kMostThreads);
  if (threads > 1) threads = std::min<size_t>(threads, std::thread::hardware_concurrency());
  for (size_t started = 1; started < threads; ++started) {
    try {
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // fewer threads only take longer
    }
  }
  work();
  helpers.clear();
  return fmt::format("{:016x}", XXH3_64bits(hashes.data(), hashes.size() * sizeof(uint64_t)));
}

}  // namespace

void Checksums::write(const fs::path& folder) {
  std::map<std::string, std::string> sums;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const std::string path = entry.path().lexically_relative(folder);
    // The list vouches only for what is on the disk, and a copied file may not be yet.
    if (entry.is_regular_file() || entry.is_directory()) sync_to_disk(entry.path());
    if (!entry.is_regular_file() || path == kFile) continue;
    sums[path] = checksum(map_file(entry.path()).bytes, Pages::kRelease);
  }
  std::string lines;
  for (const auto& [path, sum] : sums) lines += fmt::format("{} {}\n", sum, path);
  write_file_atomically(folder / kFile, lines);
  sync_to_disk(folder);
}

Checksums::Checksums(fs::path folder) : folder_(std::move(folder)) {
  std::error_code ignored;
  if (!is_regular_file(folder_ / kFile, ignored)) return;
  std::istringstream lines(std::string(map_file(folder_ / kFile).text()));
  for (std::string sum, path; lines >> sum >> std::ws && std::getline(lines, path);)
    sums_[path] = sum;
}

const std::string& Checksums::of(std::string_view path) const {
  const auto found = sums_.find(path);
  if (found != sums_.end()) return found->second;
  throw InputError(
      "{} is missing, or does not list {}; copy the artifact whole, or compile the "
      "model again",
      (folder_ / kFile).string(), path);
}

SharedBytes Checksums::map(std::string_view path) const {
  SharedBytes file = map_file(folder_ / path);
  if (checksum(file.bytes, Pages::kKeep) == of(path)) return file;
  throw InputError(
      "{} does not match {}: it was cut short, altered or replaced while it was read; "
      "copy the artifact whole, or compile the model again",
      (folder_ / path).string(), kFile);
}

void Checksums::check_all() const {
  of(manifest::kManifestFile);
  for (const auto& [path, sum] : sums_) map(path);
}

}  // namespace graphc
