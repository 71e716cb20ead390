// Finds two nodes of a graph that touch the same memory with nothing to order them. On a
// device such a graph is wrong only now and then, so no order of running it would be sure to tell.
#pragma once

#include <memory>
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

// What a stream runs, or a node of a graph.
struct Task {
  Action action;
  Touches touches;
  std::shared_ptr<Launch> launch;  // of a kernel; `action` runs it
};

struct Node {
  Task task;
  std::vector<WorkId> after;  // earlier nodes
};

// The node at position i has the id i + 1.
using Graph = std::vector<Node>;

// Throws Failure, describing the first such pair.
void check_for_races(const Graph& graph);

}  // namespace graphc::sim
