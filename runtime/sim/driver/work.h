// Stream work, as a dependency graph. Nothing runs until something waits for it, and then only
// what that depends on, so a missing synchronization shows as stale data or a fault every time.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace graphc::sim {

using Action = std::function<void()>;
using WorkId = uint64_t;

class WorkGraph {
 public:
  // Ids that are not in the graph stand for finished work.
  WorkId add(Action action, std::vector<WorkId> after);

  bool is_finished(const std::vector<WorkId>& work) const;
  std::vector<WorkId> everything() const;

  // `work` and all that it waits for, in an order that can run. Where the dependencies leave a
  // choice, the latest work goes first: the order least like the one that it was issued in.
  std::vector<WorkId> schedule(std::vector<WorkId> work) const;

  // Removes the work from the graph.
  Action take(WorkId id);
  void clear() { nodes_.clear(); }

 private:
  struct Node {
    Action action;
    std::vector<WorkId> after;
  };

  std::map<WorkId, Node> nodes_;
  WorkId next_id_ = 1;
};

}  // namespace graphc::sim
