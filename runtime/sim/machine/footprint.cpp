#include "runtime/sim/machine/footprint.h"

#include <algorithm>

namespace graphc::sim {
namespace {

constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

// An unrelated odd multiplier for each lane.
alignas(32) constexpr std::array<uint32_t, kLanes> kHashFactors = [] {
  std::array<uint32_t, kLanes> factors{};
  uint64_t state = 1;
  for (uint32_t& factor : factors) {
    state = state * 6364136223846793005 + 1442695040888963407;
    factor = state >> 32 | 1;
  }
  return factors;
}();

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

[[gnu::noinline]] SharedFootprint measure_shared(const SharedAccess& access) {
  SharedFootprint footprint;
  const uint32_t origin = access.offsets[0];
  for_each_lane(access.lanes, [&](int lane) {
    const uint32_t offset = access.offsets[lane];
    const auto relative = static_cast<int32_t>(offset - origin);
    footprint.lowest_offset = std::min(footprint.lowest_offset, relative);
    footprint.highest_offset = std::max(footprint.highest_offset, relative);
    footprint.aligned &= (offset & (access.size - 1)) == 0;

    const auto chunk = static_cast<int32_t>(offset / kChunkBytes - origin / kChunkBytes);
    SharedFootprint::Piece* const end = footprint.piece_storage + footprint.piece_count;
    SharedFootprint::Piece* const piece = std::find_if(
        footprint.piece_storage, end, [&](const auto& each) { return each.chunk == chunk; });
    footprint.piece_count += piece == end;
    footprint.lanes_overlap |= (piece->bits & chunk_bits(offset, access.size)) != 0;
    piece->chunk = chunk;
    piece->bits |= chunk_bits(offset, access.size);
  });

  // The banks serve 128 bytes at a time: a whole warp, a half or a quarter.
  const int group_size = kBanks * kBankBytes / std::max<uint32_t>(access.size, kBankBytes);
  for (int first = 0; first < kLanes; first += group_size) {
    const Mask group = access.lanes & (kAllLanes >> (kLanes - group_size) << first);
    footprint.wavefronts += count_wavefronts(access, group);
    footprint.ideal_wavefronts += group != 0;
  }
  return footprint;
}

[[gnu::noinline]] GlobalFootprint measure_global(const uint64_t* addresses, uint32_t size) {
  uint64_t sorted[kLanes];
  std::copy_n(addresses, kLanes, sorted);
  if (!std::is_sorted(sorted, sorted + kLanes)) std::sort(sorted, sorted + kLanes);
  GlobalFootprint footprint{1, size};
  for (int i = 1; i < kLanes; ++i) {
    footprint.sectors += sorted[i] / kSectorBytes != sorted[i - 1] / kSectorBytes;
    footprint.distinct_bytes += sorted[i] != sorted[i - 1] ? size : 0;
  }
  return footprint;
}

}  // namespace

template <typename Footprint, typename Address, typename Compute>
const Footprint& FootprintCache::find(std::vector<Entry<Footprint>>& table,
                                      const Address* addresses, uint64_t rest, Compute compute) {
  Pattern pattern;
  pattern.rest = rest;
  const auto origin = static_cast<uint32_t>(addresses[0]);
  uint32_t sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    pattern.relative[lane] = static_cast<uint32_t>(addresses[lane]) - origin;
    sum += pattern.relative[lane] * kHashFactors[lane];
  }
  Entry<Footprint>& entry = table[(rest + sum) * 0x9e3779b97f4a7c15 >> (64 - kIndexBits)];
  uint32_t difference = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    difference |= pattern.relative[lane] ^ entry.pattern.relative[lane];
  }
  if (difference != 0 || entry.pattern.rest != rest) entry = {pattern, compute()};
  return entry.footprint;
}

const GlobalFootprint& FootprintCache::of_global(const uint64_t* addresses, uint32_t size) {
  return find(global_, addresses, addresses[0] % kSectorBytes << 8 | size,
              [&] { return measure_global(addresses, size); });
}

const SharedFootprint& FootprintCache::of_shared(const SharedAccess& access) {
  const uint64_t rest =
      uint64_t{access.lanes} << 16 | access.offsets[0] % kChunkBytes << 8 | access.size;
  return find(shared_, access.offsets, rest, [&] { return measure_shared(access); });
}

}  // namespace graphc::sim
