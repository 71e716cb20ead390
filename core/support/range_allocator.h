// Hands out ranges of an address space, best fit first. The memory planner uses it ahead of a run,
// and the runtime for buffers whose size only the run reveals.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace graphc {

class RangeAllocator {
 public:
  explicit RangeAllocator(int64_t capacity) { add_gap(0, capacity); }

  // `bytes` must be positive.
  std::optional<int64_t> allocate(int64_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (best == by_size_.end()) return std::nullopt;
    const auto [size, offset] = *best;
    remove_gap(by_offset_.find(offset));
    add_gap(offset + bytes, size - bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    auto next = by_offset_.lower_bound(offset);
    if (next != by_offset_.end() && next->first == offset + bytes) {
      bytes += next->second;
      next = remove_gap(next);
    }
    if (next != by_offset_.begin()) {
      const auto previous = std::prev(next);
      if (previous->first + previous->second == offset) {
        offset = previous->first;
        bytes += previous->second;
        remove_gap(previous);
      }
    }
    add_gap(offset, bytes);
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  void add_gap(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  Gaps::iterator remove_gap(Gaps::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    return by_offset_.erase(gap);
  }

  Gaps by_offset_;                                 // offset -> bytes
  std::set<std::pair<int64_t, int64_t>> by_size_;  // (bytes, offset)
};

}  // namespace graphc
