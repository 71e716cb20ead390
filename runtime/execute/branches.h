// Finds the operations of a stage that may run side by side, from the memory that they touch.
// Buffers share the arena, so this also keeps a buffer's birth after its predecessor's last use.
#pragma once

#include <span>
#include <vector>

#include "runtime/execute/stage.h"

namespace graphc {

inline constexpr int kMaxLanes = 4;

// A lane runs its operations in order, as a stream does.
struct LanePlace {
  int lane = 0;
  std::vector<int> waits;  // earlier operations in other lanes; none is implied by another
};

// One place for each operation, in O(n log n).
std::vector<LanePlace> assign_lanes(std::span<const Operation> operations, int lanes = kMaxLanes);

}  // namespace graphc
