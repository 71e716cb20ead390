// The copy engine and wgmma reach shared memory by another path than threads and cp.async do. They
// see an ordinary write only if a fence.proxy.async lies between: it happens after the write and
// before their access, in the writer's thread, the reader's or any other.
#pragma once

#include <optional>

#include "runtime/sim/machine/async_accesses.h"
#include "runtime/sim/machine/footprint.h"

namespace graphc::sim {

class ProxyFences {
 public:
  ProxyFences(Ordering& ordering, const AsyncAccesses& async)
      : ordering_(ordering), async_(async) {}

  // 0 chunks turn it off, for a kernel with no such access.
  void start_block(size_t chunks);

  // A cp.async that reports to an mbarrier counts from where a warp sees its `copy` end.
  void note_write(const SharedAccess& access, Mask lanes, std::optional<AsyncOperation> copy = {}) {
    if (!unchecked_.empty()) record(access, lanes, copy);
  }
  void note_async_write(uint32_t chunk);
  void fence(int warp, Mask lanes);

  // A thread whose write to the chunk no fence separates from what `warp` does now.
  std::optional<int> find_unfenced_writer(uint32_t chunk, int warp) {
    return has_lane(unchecked_[chunk], warp) ? search(chunk, warp) : std::nullopt;
  }

 private:
  static constexpr uint32_t kElementBytes = 2;
  static constexpr uint32_t kElements = kChunkBytes / kElementBytes;

  // It is kept at its first element.
  struct Write {
    Time time = 0;
    uint16_t thread = 0;
    uint16_t elements = 0;
    std::optional<AsyncOperation> copy;
  };
  struct Fence {
    Time time;
    int warp;
    Mask lanes;
    Ordering::Clock known;
  };

  void record(const SharedAccess& access, Mask lanes, std::optional<AsyncOperation> copy);
  // Most writes fill their chunk, so those of one element lie together.
  Write& write_at(uint32_t chunk, uint32_t element) {
    return writes_[element * written_.size() + chunk];
  }
  std::optional<int> search(uint32_t chunk, int warp);
  bool is_fenced(const Write& write, int warp) const;
  bool follows(const Fence& fence, const Write& write) const;

  Ordering& ordering_;
  const AsyncAccesses& async_;
  std::vector<Mask> unchecked_;   // for each chunk, the warps that have yet to look at its writes
  std::vector<uint8_t> written_;  // for each chunk, the elements at which a write starts
  std::vector<Write> writes_;
  std::vector<Fence> fences_;
};

}  // namespace graphc::sim
