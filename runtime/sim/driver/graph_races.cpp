#include "runtime/sim/driver/graph_races.h"

#include <algorithm>
#include <map>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

// For each chain of nodes, its latest one to have done something, or 0.
class Latest {
 public:
  WorkId operator[](size_t chain) const { return chain < ids_.size() ? ids_[chain] : 0; }
  void raise(size_t chain, WorkId id) {
    if (chain >= ids_.size()) ids_.resize(chain + 1);
    ids_[chain] = std::max(ids_[chain], id);
  }

 private:
  std::vector<WorkId> ids_;
};

struct Users {
  Latest writers;
  Latest readers;
};

}  // namespace

void check_for_races(const Graph& graph) {
  std::vector<WorkId> chain_ends;
  std::vector<Latest> ancestors(graph.size() + 1);
  // Each entry reaches to the start of the next.
  std::map<uint64_t, Users> memory = {{0, {}}};
  const auto split_at = [&](uint64_t address) {
    const auto holder = std::prev(memory.upper_bound(address));
    return memory.try_emplace(holder, address, holder->second);
  };

  for (WorkId id = 1; id <= graph.size(); ++id) {
    const Touches& touches = graph[id - 1].task.touches;
    Latest& known = ancestors[id];
    for (const WorkId parent : graph[id - 1].after) {
      for (size_t chain = 0; chain < chain_ends.size(); ++chain) {
        known.raise(chain, ancestors[parent][chain]);
      }
    }
    // It continues a chain whose end it waits for.
    size_t own = 0;
    while (own < chain_ends.size() && known[own] != chain_ends[own]) ++own;
    chain_ends.resize(std::max(chain_ends.size(), own + 1));
    chain_ends[own] = id;
    known.raise(own, id);

    for (const auto& [address, bytes, written] : touches.ranges) {
      const auto end = split_at(address + bytes);
      for (auto at = split_at(address); at != end; ++at) {
        auto& [writers, readers] = at->second;
        for (size_t chain = 0; chain < chain_ends.size(); ++chain) {
          const WorkId other = written ? std::max(writers[chain], readers[chain]) : writers[chain];
          if (other <= known[chain]) continue;
          throw Failure(
              CUDA_ERROR_LAUNCH_FAILED,
              "a race in the graph: node {} ({}) {} the memory at {:#x}, which node {} ({}) {}, "
              "and neither waits for the other",
              id, touches.name, written ? "writes" : "reads", at->first, other,
              graph[other - 1].task.touches.name, other == writers[chain] ? "writes" : "reads");
        }
        (written ? writers : readers).raise(own, id);
      }
    }
  }
}

}  // namespace graphc::sim
