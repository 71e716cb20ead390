// What the simulator keeps in a CUtensorMap: a matrix of 16-bit elements, and the size of its
// boxes.
#pragma once

#include <cstdint>

namespace graphc::sim {

constexpr uint32_t kSwizzledLineBytes = 128;

// Bits 7 to 9 of a shared address choose how the 16-byte chunks of its line are permuted.
constexpr uint32_t swizzled(uint32_t address) {
  return address ^ (address >> 3 & 0x70);
}

struct TensorMap {
  static constexpr uint64_t kSignature = 0x7e45'0a3a'b51e'd128;
  static constexpr uint32_t kAlignment = 64;
  static constexpr uint32_t kElementBytes = 2;

  uint64_t signature = kSignature;  // tells it from other bytes
  uint64_t address = 0;
  uint64_t length = 0;  // of a line, in elements
  uint64_t lines = 0;
  uint64_t pitch_bytes = 0;
  uint64_t box_lines = 0;  // each of kSwizzledLineBytes
};

}  // namespace graphc::sim
