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
  const uint32_t count = std::max<uint32_t>(access.size / kElementBytes, 1);
  for_each_lane(lanes, [&](int lane) {
    const uint32_t element = access.offsets[lane] / kElementBytes;
    std::fill_n(&writes_[element], count,
                Write{ordering_.now(), access.warp * kLanes + lane, copy});
    unchecked_[element / kElements] = kAllLanes;
    written_[element / kElements] |= ((1u << count) - 1) << element % kElements;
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
    Ordering::Clock known = fence.known;
    known[fence.warp] = fence.time;
    return async_.had_ended(*write.copy, known);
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
  const Write* cleared = nullptr;
  for (Mask rest = written_[chunk]; rest != 0; rest &= rest - 1) {
    const Write& write = writes_[chunk * kElements + first_lane(rest)];
    if (cleared != nullptr && write == *cleared) continue;
    if (!is_fenced(write, warp)) return write.thread;
    cleared = &write;
  }
  unchecked_[chunk] &= ~kLaneBit[warp];
  return std::nullopt;
}

}  // namespace graphc::sim
