// Finds two nodes of a captured graph that touch the same memory with nothing to order them. On a
// device such a graph is wrong only now and then, so no order of running it would be sure to tell.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/sim/driver/work.h"
#include "runtime/sim/machine/launch.h"

namespace graphc::sim {

// What a piece of work is known to touch.
struct Touches {
  using Range = TouchedRange;
  enum class Kind : uint8_t { kTransfer, kKernel, kMark };

  std::string name;  // of the work
  std::vector<Range> ranges;
  Kind kind = Kind::kTransfer;
};

struct CapturedNode {
  size_t stream;  // counted from 0 within the capture
  std::vector<WorkId> after;
  Touches touches;
};

// Describes the first such pair. The node at position i has the id i + 1.
std::optional<std::string> find_graph_race(const std::vector<CapturedNode>& nodes, size_t streams);

}  // namespace graphc::sim
