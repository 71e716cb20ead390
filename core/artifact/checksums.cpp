#include "core/artifact/checksums.h"

// So that the runtime needs no library for it.
#define XXH_INLINE_ALL
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <sstream>
#include <system_error>
#include <vector>

#include "core/artifact/manifest_json.h"
#include "core/support/error.h"
#include "core/support/parallel.h"
#include "core/support/sync.h"
#include "core/target/instruction_set.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 4 << 20;
constexpr int kMostThreads = 8;  // by then, memory is the limit

using Chunk = std::span<const std::byte>;
using HashChunk = std::function<uint64_t(Chunk)>;

uint64_t hash(Chunk chunk) {
  return XXH3_64bits(chunk.data(), chunk.size());
}

uint64_t hash_and_release(Chunk chunk) {
  const uint64_t result = hash(chunk);
  release_mapped_pages(chunk);
  return result;
}

// The hash of the chunks' hashes, so that threads can share the work.
std::string checksum(std::span<const std::byte> bytes, const HashChunk& hash_chunk) {
  std::vector<uint64_t> hashes((bytes.size() + kChunkBytes - 1) / kChunkBytes);
  run_in_parallel(hashes.size(), std::min(usable_cores(), kMostThreads), [&](size_t index) {
    const std::span rest = bytes.subspan(index * kChunkBytes);
    hashes[index] = hash_chunk(rest.first(std::min(kChunkBytes, rest.size())));
  });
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
    sums[path] = checksum(map_file(entry.path()).bytes, hash_and_release);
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
  require_sum(path, checksum(file.bytes, hash));
  return file;
}

SharedBytes Checksums::read(std::string_view path) const {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen((folder_ / path).c_str(), "re"),
                                                   std::fclose);
  struct stat status = {};
  if (!file || fstat(fileno(file.get()), &status) != 0)
    throw_file_error("read", folder_ / path, errno);
  const auto size = static_cast<size_t>(status.st_size);
  void* start = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_file_error("read", folder_ / path, errno);
  SharedBytes copy{{static_cast<const std::byte*>(start), size},
                   std::shared_ptr<void>(start, [size](void* pages) { munmap(pages, size + 1); })};
  madvise(start, size, MADV_HUGEPAGE);  // Most of the time would go into faults otherwise.
  // What cannot be read stays zero, and so fails the check.
  require_sum(path, checksum(copy.bytes, [&](Chunk chunk) {
                auto* const to = const_cast<std::byte*>(chunk.data());
                const off_t offset = chunk.data() - copy.bytes.data();
                for (ssize_t done = 0, count = 1; count > 0 && done < std::ssize(chunk);
                     done += count) {
                  count = TEMP_FAILURE_RETRY(
                      pread(fileno(file.get()), to + done, chunk.size() - done, offset + done));
                }
                return hash(chunk);
              }));
  return copy;
}

SharedLibrary Checksums::load_library(std::string_view path,
                                      SharedLibrary::Lifetime lifetime) const {
  const SharedBytes image = read(path);
  // The loader would only say that there is no such file.
  if (const InstructionSet* foreign = foreign_instruction_set(image.text())) {
    throw EnvironmentError(
        "{} is code for {} processors; compile the model again on a machine like this one, or "
        "with --cpu {}",
        (folder_ / path).string(), foreign->name, cpu_target(kNativeLevel).name);
  }
  return SharedLibrary::from_image(image.text(), of(path), folder_ / path, lifetime);
}

void Checksums::require_sum(std::string_view path, const std::string& sum) const {
  if (sum == of(path)) return;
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
