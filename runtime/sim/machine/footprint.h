// What a warp's request touches, and what that costs in sectors or bank conflicts. A kernel
// repeats a few patterns of addresses at many places, so each pattern is worked out once.
#pragma once

#include <span>
#include <vector>

#include "runtime/sim/machine/race_detector.h"

namespace graphc::sim {

constexpr uint32_t kSectorBytes = 32;
// Shared memory is tracked in chunks, with a bit for each byte. No aligned access spans two.
constexpr uint32_t kChunkBytes = 16;

inline uint16_t chunk_bits(uint32_t offset, uint32_t size) {
  return ((1u << size) - 1) << (offset % kChunkBytes);
}

struct GlobalFootprint {
  uint32_t sectors = 0;
  uint32_t distinct_bytes = 0;
};

// Places are relative to lane 0's.
struct SharedFootprint {
  struct Piece {
    int32_t chunk;
    uint16_t bits;
  };

  std::span<const Piece> pieces() const { return {piece_storage, piece_count}; }

  int32_t lowest_offset = 0;
  int32_t highest_offset = 0;
  bool aligned = true;
  bool lanes_overlap = false;
  uint8_t wavefronts = 0;
  uint8_t ideal_wavefronts = 0;
  uint8_t piece_count = 0;
  Piece piece_storage[kLanes] = {};
};

// In both kinds of request, idle lanes repeat the address of an active one.
class FootprintCache {
 public:
  // A result lasts until the next call.
  const GlobalFootprint& of_global(const uint64_t* addresses, uint32_t size);
  const SharedFootprint& of_shared(const SharedAccess& access);

 private:
  static constexpr int kIndexBits = 9;

  struct Pattern {
    uint32_t relative[kLanes];
    uint64_t rest;  // all else that the footprint depends on; never 0
  };
  template <typename Footprint>
  struct Entry {
    Pattern pattern{};
    Footprint footprint;
  };

  template <typename Footprint, typename Address, typename Compute>
  static const Footprint& find(std::vector<Entry<Footprint>>& table, const Address* addresses,
                               uint64_t rest, Compute compute);

  std::vector<Entry<GlobalFootprint>> global_{size_t{1} << kIndexBits};
  std::vector<Entry<SharedFootprint>> shared_{size_t{1} << kIndexBits};
};

}  // namespace graphc::sim
