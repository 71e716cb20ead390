// Finds the operations of a stage that may run side by side, from the memory that they touch.
// Buffers share the arena, so this also keeps a buffer's birth after its predecessor's last use.
#pragma once

#include <vector>

#include "runtime/stage.h"

namespace graphc {

inline constexpr int kMaxLanes = 4;

// A lane runs its operations in order, as a stream does.
struct LanePlace {
  int lane = 0;
  std::vector<int> waits;   // earlier operations in other lanes; none is implied by another
  bool is_awaited = false;  // by a later operation
};

// One place for each operation, in O(n log n). Plugin calls stay in lane 0, as they may share
// state.
std::vector<LanePlace> assign_lanes(const Operations& operations, int lanes = kMaxLanes);

}  // namespace graphc
