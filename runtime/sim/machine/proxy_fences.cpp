#include "runtime/sim/machine/proxy_fences.h"

#include <algorithm>

namespace graphc::sim {

void ProxyFences::start_block(size_t chunks) {
  unchecked_.assign(chunks, 0);
  written_.assign(chunks, 0);
  writes_.resize(std::max(writes_.size(), chunks * kElements));
  fences_.clear();
}

void ProxyFences::record(const SharedAccess& access, Mask lanes,
                         std::optional<AsyncOperation> copy) {
  const auto count = static_cast<uint16_t>(std::max<uint32_t>(access.size / kElementBytes, 1));
  for_each_lane(lanes, [&](int lane) {
    const uint32_t chunk = access.offsets[lane] / kChunkBytes;
    const uint32_t element = access.offsets[lane] % kChunkBytes / kElementBytes;
    uint8_t& starts = written_[chunk];
    Write& write = write_at(chunk, element);
    const uint32_t next = element + count;
    if (has_lane(starts, element) && write.elements > count && !has_lane(starts, next)) {
      write.elements -= count;
      write_at(chunk, next) = write;
      starts |= 1 << next;
    }
    write = {ordering_.now(), static_cast<uint16_t>(access.warp * kLanes + lane), count, copy};
    starts = (starts & ~((1 << next) - (1 << element))) | 1 << element;
    unchecked_[chunk] = kAllLanes;
  });
}

void ProxyFences::note_async_write(uint32_t chunk) {
  unchecked_[chunk] = written_[chunk] = 0;
}

void ProxyFences::fence(int warp, Mask lanes) {
  if (unchecked_.empty()) return;
  fences_.push_back({ordering_.tick(), warp, lanes, ordering_.clock_of(warp)});
}

bool ProxyFences::follows(const Fence& fence, const Write& write) const {
  if (write.copy) {
    return async_.had_seen_end(*write.copy, fence.warp, fence.time) ||
           async_.had_ended(*write.copy, fence.known);
  }
  const int warp = write.thread / kLanes;
  return write.time < fence.known[warp] ||
         (warp == fence.warp && has_lane(fence.lanes, write.thread % kLanes));
}

bool ProxyFences::is_fenced(const Write& write, int warp) const {
  for (auto fence = fences_.rbegin(); fence != fences_.rend(); ++fence) {
    if (fence->time <= write.time) break;
    const bool is_behind =
        fence->warp == warp || ordering_.is_warp_ordered(fence->warp, fence->time, warp);
    if (is_behind && follows(*fence, write)) return true;
  }
  return false;
}

std::optional<int> ProxyFences::search(uint32_t chunk, int warp) {
  for (Mask rest = written_[chunk]; rest != 0; rest &= rest - 1) {
    const Write& write = write_at(chunk, first_lane(rest));
    if (!is_fenced(write, warp)) return write.thread;
  }
  unchecked_[chunk] &= ~kLaneBit[warp];
  return std::nullopt;
}

}  // namespace graphc::sim
