#include "runtime/sim/driver/graph_races.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace graphc::sim {
namespace {

// The latest node of each stream to have done something, or 0.
using Latest = std::vector<WorkId>;

struct Users {
  Latest writers;
  Latest readers;
};

}  // namespace

std::optional<std::string> find_graph_race(const std::vector<CapturedNode>& nodes, size_t streams) {
  if (streams < 2) return std::nullopt;
  std::vector<Latest> ancestors(nodes.size() + 1, Latest(streams));
  // Each entry reaches to the start of the next.
  std::map<uint64_t, Users> memory = {{0, {Latest(streams), Latest(streams)}}};
  const auto split_at = [&](uint64_t address) {
    const auto holder = std::prev(memory.upper_bound(address));
    return memory.try_emplace(holder, address, holder->second);
  };

  for (WorkId id = 1; id <= nodes.size(); ++id) {
    const CapturedNode& node = nodes[id - 1];
    Latest& known = ancestors[id];
    for (const WorkId parent : node.after) {
      for (size_t stream = 0; stream < streams; ++stream) {
        known[stream] = std::max(known[stream], ancestors[parent][stream]);
      }
    }
    known[node.stream] = id;
    for (const auto& [address, bytes, written] : node.touches.ranges) {
      const auto end = split_at(address + bytes);
      for (auto at = split_at(address); at != end; ++at) {
        auto& [writers, readers] = at->second;
        for (size_t stream = 0; stream < streams; ++stream) {
          const WorkId other =
              written ? std::max(writers[stream], readers[stream]) : writers[stream];
          if (other <= known[stream]) continue;
          return fmt::format(
              "a race in the graph: node {} ({}) {} the memory at {:#x}, which node {} ({}) {}, "
              "and neither waits for the other",
              id, node.touches.name, written ? "writes" : "reads", at->first, other,
              nodes[other - 1].touches.name, other == writers[stream] ? "writes" : "reads");
        }
        (written ? writers : readers)[node.stream] = id;
      }
    }
  }
  return std::nullopt;
}

}  // namespace graphc::sim
