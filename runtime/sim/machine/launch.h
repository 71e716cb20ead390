// One launch of a kernel, with everything that its blocks may read.
#pragma once

#include <array>
#include <vector>

#include "runtime/sim/machine/device_memory.h"
#include "runtime/sim/machine/kernel.h"

namespace graphc::sim {

using Dim3 = std::array<uint32_t, 3>;

inline uint64_t volume(const Dim3& size) {
  return uint64_t{size[0]} * size[1] * size[2];
}

inline Dim3 coordinates(uint64_t index, const Dim3& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

enum class Use : uint8_t { kRead, kWrite, kUpdate };

struct TouchedRange {
  uint64_t address;
  uint64_t bytes;
  bool written;
};

struct Launch {
  const Kernel* kernel = nullptr;
  Dim3 grid{};
  Dim3 block{};
  uint32_t dynamic_shared_bytes = 0;
  std::vector<uint8_t> parameters;
  std::vector<Region> regions;  // all the global memory that it may touch
  // What the kernel before it touches, if this one may start before that has ended.
  std::vector<TouchedRange> contested;
};

}  // namespace graphc::sim
