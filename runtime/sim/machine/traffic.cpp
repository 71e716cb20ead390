#include "runtime/sim/machine/traffic.h"

#include <algorithm>

namespace graphc::sim {
namespace {

constexpr uint32_t kSectorBytes = 32;
constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

// The most distinct words that the lanes ask of one bank. Accesses are aligned, so two wide ones
// meet in all their banks or in none, and the first word stands for the rest.
uint32_t count_wavefronts(const SharedAccess& access, Mask lanes) {
  uint32_t words[kBanks][kLanes];
  uint8_t depth[kBanks] = {};
  uint8_t deepest = 0;
  for_each_lane(lanes, [&](int lane) {
    const uint32_t word = access.offsets[lane] / kBankBytes;
    const uint32_t bank = word % kBanks;
    for (int i = 0; i < depth[bank]; ++i) {
      if (words[bank][i] == word) return;
    }
    words[bank][depth[bank]++] = word;
    deepest = std::max(deepest, depth[bank]);
  });
  return deepest;
}

}  // namespace

template <typename Address>
bool TrafficMeter::repeats(const Address* addresses, uint64_t key) {
  const auto origin = static_cast<uint32_t>(addresses[0]);
  uint32_t difference = 0;
#pragma GCC ivdep
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t relative = static_cast<uint32_t>(addresses[lane]) - origin;
    difference |= relative ^ pattern_[lane];
    pattern_[lane] = relative;
  }
  const bool same = difference == 0 && key == key_;
  key_ = key;
  return same;
}

uint32_t TrafficMeter::count_global(const uint64_t* addresses, uint32_t size,
                                    GraphcSimCounters& counters) {
  // The low half of a key is the mask of a shared request, which is never empty.
  if (!repeats(addresses, (addresses[0] % kSectorBytes + 1) << 32)) {
    uint64_t sorted[kLanes];
    std::copy_n(addresses, kLanes, sorted);
    if (!std::is_sorted(sorted, sorted + kLanes)) std::sort(sorted, sorted + kLanes);
    actual_ = 1;
    least_ = size;
    for (int i = 1; i < kLanes; ++i) {
      actual_ += sorted[i] / kSectorBytes != sorted[i - 1] / kSectorBytes;
      least_ += sorted[i] != sorted[i - 1] ? size : 0;
    }
  }
  counters.global_sectors += actual_;
  counters.global_ideal_sectors += (least_ + kSectorBytes - 1) / kSectorBytes;
  return least_;
}

void TrafficMeter::count_shared(const SharedAccess& access, GraphcSimCounters& counters) {
  if (!repeats(access.offsets, uint64_t{access.offsets[0] % kBankBytes} << 32 | access.lanes)) {
    // The banks serve 128 bytes at a time: a whole warp, a half or a quarter.
    const int group_size = kBanks * kBankBytes / std::max<uint32_t>(access.size, kBankBytes);
    actual_ = least_ = 0;
    for (int first = 0; first < kLanes; first += group_size) {
      const Mask group = access.lanes & (kAllLanes >> (kLanes - group_size) << first);
      actual_ += count_wavefronts(access, group);
      least_ += group != 0;
    }
  }
  counters.shared_wavefronts += actual_;
  counters.shared_ideal_wavefronts += least_;
}

}  // namespace graphc::sim
