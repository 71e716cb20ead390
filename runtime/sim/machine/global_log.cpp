#include "runtime/sim/machine/global_log.h"

#include <algorithm>

namespace graphc::sim {
namespace {

// For all the logs of a launch. Each block has an even share, and goes unchecked beyond it.
constexpr size_t kMostBytes = size_t{1} << 30;
constexpr size_t kMostBytesKept = size_t{32} << 20;

}  // namespace

void GlobalLog::start_launch(const Launch& launch) {
  clear();
  launch_ = &launch;
  watched_.clear();
  for (const Region& region : launch.regions) {
    watched_.push_back(region.writable ||
                       std::ranges::any_of(launch.regions, [&](const Region& other) {
                         return other.writable && other.address < region.address + region.bytes &&
                                region.address < other.address + other.bytes;
                       }));
  }
}

void GlobalLog::clear() {
  const bool is_large = bytes() > kMostBytesKept;
  const auto empty = [&](auto& items) {
    items.clear();
    if (is_large) items.shrink_to_fit();
  };
  empty(stretches_);
  empty(accesses_);
  empty(runs_);
  empty(values_);
}

size_t GlobalLog::bytes() const {
  return accesses_.size() * sizeof(Access) + runs_.size() * sizeof(Run) + values_.size();
}

void GlobalLog::start_block() {
  limit_ = bytes() + kMostBytes / volume(launch_->grid);
  start_stretch(0);
}

void GlobalLog::start_stretch(uint64_t lap) {
  if (!stretches_.empty() && stretches_.back().first_run == runs_.size()) stretches_.pop_back();
  stretches_.push_back({lap, ordering_.block(), runs_.size()});
}

void GlobalLog::add_access(Use use, uint32_t site, int thread, uint32_t size) {
  accesses_.push_back({ordering_.known_to(thread), ordering_.now(), site, 0,
                       static_cast<uint8_t>(size), static_cast<uint8_t>(thread / kLanes), use});
}

void GlobalLog::add(Use use, uint32_t site, int warp, Mask lanes, const uint64_t* addresses,
                    uint32_t size, const uint8_t* values) {
  if (bytes() + kLanes * size > limit_) return;
  Mask adjoining = 0;
  for (int lane = 1; lane < kLanes; ++lane) {
    adjoining |= kLaneBit[lane] & -static_cast<Mask>(addresses[lane] == addresses[lane - 1] + size);
  }
  const bool is_strong = launch_->kernel->sites[site].order.is_strong();
  while (lanes != 0) {
    const Mask alike = ordering_.lanes_alike(warp, lanes);
    lanes &= ~alike;
    add_access(use, site, warp * kLanes + first_lane(alike), size);
    const auto access = static_cast<uint32_t>(accesses_.size() - 1);
    const size_t first_run = runs_.size();
    const Mask continuing = alike & adjoining & alike << 1;
    for_each_lane(alike & ~continuing, [&](int lane) {
      const int count = 1 + std::countr_one(continuing >> lane >> 1);
      runs_.push_back(
          {addresses[lane], access, static_cast<uint8_t>(lane), static_cast<uint8_t>(count)});
    });
    if (is_strong) {
      drop_if_repeated(first_run);
    } else if (use == Use::kWrite) {
      const uint32_t skipped = first_lane(alike) * size;
      accesses_.back().values = static_cast<uint32_t>(values_.size()) - skipped;
      values_.insert(values_.end(), values + skipped, values + std::bit_width(alike) * size);
    }
  }
}

void GlobalLog::add_read(uint32_t site, int thread, uint64_t address, uint32_t size) {
  if (bytes() + size > limit_) return;
  add_access(Use::kRead, site, thread, size);
  runs_.push_back({address, static_cast<uint32_t>(accesses_.size() - 1),
                   static_cast<uint8_t>(thread % kLanes), 1});
}

// A loop that spins would otherwise use up its block's share.
void GlobalLog::drop_if_repeated(size_t first_run) {
  const size_t count = runs_.size() - first_run;
  if (first_run < stretches_.back().first_run + count) return;
  const Access& latest = accesses_.back();
  const Access& before = accesses_.end()[-2];
  if (latest.site != before.site || latest.warp != before.warp || latest.time != before.time ||
      latest.known != before.known) {
    return;
  }
  for (size_t at = first_run; at < runs_.size(); ++at) {
    Run earlier = runs_[at - count];
    ++earlier.access;
    if (earlier != runs_[at]) return;
  }
  runs_.resize(first_run);
  accesses_.pop_back();
}

}  // namespace graphc::sim
