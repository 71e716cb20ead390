#include "runtime/execute/branches.h"

#include <algorithm>
#include <array>
#include <map>

namespace graphc {
namespace {

// A set of operations with all that they wait for: in each lane, one more than the latest.
using Clock = std::array<int, kMaxLanes>;

void merge(Clock& clock, const Clock& other) {
  for (int lane = 0; lane < kMaxLanes; ++lane) clock[lane] = std::max(clock[lane], other[lane]);
}

// What has happened to each range of addresses.
class MemoryHistory {
 public:
  void add_prerequisites(const MemoryRegion& region, Clock& clock) {
    for (auto [at, end] = cover(region); at != end; ++at) {
      merge(clock, region.written ? at->second.touched : at->second.written);
    }
  }

  void record(const MemoryRegion& region, const Clock& clock) {
    auto [at, end] = cover(region);
    if (region.written && at != end) {
      at->second = {clock, clock};
      ranges_.erase(std::next(at), end);
      return;
    }
    for (; at != end; ++at) merge(at->second.touched, clock);
  }

 private:
  struct Uses {
    Clock written;
    Clock touched;
  };
  using Ranges = std::map<Address, Uses>;  // each reaches to the start of the next

  Ranges::iterator split_at(Address address) {
    const auto holder = std::prev(ranges_.upper_bound(address));
    return ranges_.try_emplace(holder, address, holder->second);
  }

  std::pair<Ranges::iterator, Ranges::iterator> cover(const MemoryRegion& region) {
    return {split_at(region.address), split_at(region.address + region.bytes)};
  }

  Ranges ranges_ = {{0, {}}};
};

class LaneAssigner {
 public:
  LaneAssigner(std::span<const Operation> operations, int lanes)
      : operations_(operations),
        lanes_(lanes),
        places_(operations.size()),
        clocks_(operations.size() + 1) {}

  // The simulator's marks go with the operation after them, so it gets the graph that a GPU would.
  std::vector<LanePlace> run() && {
    const int count = static_cast<int>(operations_.size());
    for (int first = 0, last = 0; last < count; ++last) {
      if (operations_[last].kind == Operation::Kind::kMarkUninitialized && last + 1 < count)
        continue;
      place(first, last);
      first = last + 1;
    }
    return std::move(places_);
  }

 private:
  void place(int first, int last) {
    Clock clock = {};
    for (int at = first; at <= last; ++at) {
      for (const MemoryRegion& region : operations_[at].regions)
        history_.add_prerequisites(region, clock);
    }
    const int lane = choose_lane(clock);
    const Clock& before = clocks_[tails_[lane]];
    for (int other = 0; other < lanes_; ++other) {
      if (clock[other] <= before[other] || is_implied(other, clock)) continue;
      places_[first].waits.push_back(clock[other] - 1);
    }
    merge(clock, before);
    clock[lane] = tails_[lane] = last + 1;
    clocks_[last + 1] = clock;
    for (int at = first; at <= last; ++at) {
      places_[at].lane = lane;
      for (const MemoryRegion& region : operations_[at].regions) history_.record(region, clock);
    }
  }

  // The best lane ends in something that must be waited for anyway, and the later the better. If
  // there is none, not even an empty one, the lane that has been quiet longest delays it least.
  int choose_lane(const Clock& needs) const {
    int best = -1;
    for (int lane = 0; lane < lanes_; ++lane) {
      if (needs[lane] == tails_[lane] && (best < 0 || tails_[lane] > tails_[best])) best = lane;
    }
    if (best >= 0) return best;
    return static_cast<int>(std::min_element(tails_.begin(), tails_.begin() + lanes_) -
                            tails_.begin());
  }

  bool is_implied(int lane, const Clock& needs) const {
    for (int other = 0; other < lanes_; ++other) {
      if (other != lane && clocks_[needs[other]][lane] >= needs[lane]) return true;
    }
    return false;
  }

  std::span<const Operation> operations_;
  int lanes_;
  std::vector<LanePlace> places_;
  std::vector<Clock> clocks_;  // of operation i at i + 1, so that 0 stands for none
  Clock tails_ = {};
  MemoryHistory history_;
};

}  // namespace

std::vector<LanePlace> assign_lanes(std::span<const Operation> operations, int lanes) {
  return LaneAssigner(operations, std::clamp(lanes, 1, kMaxLanes)).run();
}

}  // namespace graphc
