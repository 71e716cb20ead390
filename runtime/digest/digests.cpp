#include "runtime/digest/digests.h"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/support/parallel.h"
#include "runtime/digest/write_watch.h"
#include "runtime/model/process_wide.h"

namespace graphc {
namespace {

constexpr size_t kChunkBytes = 1 << 20;
constexpr size_t kBytesWorthAThread = 2 << 20;
// Watching a smaller block takes about as long as reading it.
constexpr size_t kFewestPagesWatched = 8;
// Each splits a mapping, and a process may have only about 65,000 of those.
constexpr size_t kMostWatched = 8192;

uint64_t hash(Block block, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(block.data(), block.size(), seed);
}

// For each block, the hash of its chunks' hashes.
std::vector<uint64_t> hash_in_parallel(const std::vector<Block>& blocks, int threads) {
  std::vector<Block> chunks;
  std::vector<size_t> starts = {0};
  size_t bytes = 0;
  for (const Block block : blocks) {
    for (size_t at = 0; at < block.size(); at += kChunkBytes) {
      chunks.push_back(block.subspan(at, std::min(kChunkBytes, block.size() - at)));
    }
    starts.push_back(chunks.size());
    bytes += block.size();
  }
  const size_t most = threads > 0 ? threads : usable_cores();
  std::vector<uint64_t> of_chunks(chunks.size());
  run_in_parallel(chunks.size(), static_cast<int>(std::min(most, 1 + bytes / kBytesWorthAThread)),
                  [&](size_t index) { of_chunks[index] = hash(chunks[index]); });
  std::vector<uint64_t> hashes(blocks.size());
  for (size_t index = 0; index < blocks.size(); ++index) {
    const std::span own(of_chunks.data() + starts[index], of_chunks.data() + starts[index + 1]);
    hashes[index] = hash(std::as_bytes(own));
  }
  return hashes;
}

size_t page_bytes() {
  static const size_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

Pages pages_around(Block block) {
  const auto start = reinterpret_cast<uintptr_t>(block.data());
  const uintptr_t mask = page_bytes() - 1;
  return {start & ~mask, (start + block.size() + mask) & ~mask};
}

// The hashes of blocks whose pages are watched. The process has one, since to start watching a
// page forgets its writes for everyone.
class Memo {
 public:
  std::optional<uint64_t> find(Block block) {
    const Entry* entry = entry_of(block);
    const bool holds = entry != nullptr && entry->hash && watch_.are_untouched(pages_around(block));
    return holds ? entry->hash : std::nullopt;
  }

  // Before a block is read, so that no write goes unseen.
  void expect(Block block) {
    const Entry* known = entry_of(block);
    if (known != nullptr && known->is_unwatchable) return;
    if (known == nullptr) ++watched_;
    const Pages pages = pages_around(block);
    auto last = entries_.lower_bound(pages.end);
    while (last != entries_.begin() &&
           pages_around(std::prev(last)->second.block).end > pages.start) {
      entries_.erase(std::prev(last));
    }
    entries_[pages.start] = {.block = block, .is_unwatchable = !watch_.start(pages)};
  }

  // After it has been read, which has brought its pages in.
  void keep(Block block, uint64_t hash) {
    Entry* entry = entry_of(block);
    if (entry == nullptr || entry->is_unwatchable) return;
    if (watch_.are_untouched_and_private(pages_around(block))) {
      entry->hash = hash;
    } else {
      entry->is_unwatchable = !detach_from_file(pages_around(block));
    }
  }

  bool is_full() const { return watched_ > kMostWatched; }

 private:
  struct Entry {
    Block block;
    std::optional<uint64_t> hash;
    bool is_unwatchable = false;
  };

  Entry* entry_of(Block block) {
    const auto found = entries_.find(pages_around(block).start);
    if (found == entries_.end()) return nullptr;
    const Block known = found->second.block;
    return known.data() == block.data() && known.size() == block.size() ? &found->second : nullptr;
  }

  WriteWatch watch_;
  std::map<uintptr_t, Entry> entries_;  // by their first page; no two share a page
  size_t watched_ = 0;
};

struct SharedMemo {
  // Its watch would tell of the parent's pages.
  void start_child() { memo.reset(); }

  std::mutex mutex;
  std::unique_ptr<Memo> memo;
};

// The first and last page of a block hold other things too, so only what lies between is watched.
// The ends have a fixed length, so that a digest does not depend on the block's address.
size_t end_bytes(Block block) {
  return block.size() >= (kFewestPagesWatched + 2) * page_bytes() ? page_bytes() : 0;
}

}  // namespace

std::vector<uint64_t> digests_of(std::span<const Block> blocks, DigestOptions options) {
  const bool may_watch = !options.reads_everything && !has_pinned_pages();
  SharedMemo& shared = process_wide<SharedMemo>();
  std::unique_lock lock(shared.mutex);
  if (!shared.memo || shared.memo->is_full()) shared.memo = std::make_unique<Memo>();
  Memo& memo = *shared.memo;
  const auto is_watched = [&](size_t index) { return may_watch && end_bytes(blocks[index]) > 0; };

  std::vector<uint64_t> digests(blocks.size());
  std::vector<size_t> unknown;
  std::vector<Block> middles;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const size_t end = end_bytes(blocks[index]);
    const Block middle = blocks[index].subspan(end, blocks[index].size() - 2 * end);
    if (is_watched(index)) {
      if (const std::optional<uint64_t> known = memo.find(middle)) {
        digests[index] = *known;
        continue;
      }
      memo.expect(middle);
    }
    unknown.push_back(index);
    middles.push_back(middle);
  }
  const std::vector<uint64_t> hashes = hash_in_parallel(middles, options.threads);
  for (size_t at = 0; at < unknown.size(); ++at) {
    digests[unknown[at]] = hashes[at];
    if (is_watched(unknown[at])) memo.keep(middles[at], hashes[at]);
  }
  lock.unlock();

  for (size_t index = 0; index < blocks.size(); ++index) {
    const size_t end = end_bytes(blocks[index]);
    if (end == 0) continue;
    digests[index] = hash(blocks[index].last(end), hash(blocks[index].first(end), digests[index]));
  }
  return digests;
}

}  // namespace graphc
