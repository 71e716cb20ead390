#include "runtime/sim/driver/work.h"

#include <algorithm>
#include <set>

namespace graphc::sim {

WorkId WorkGraph::add(Action action, std::vector<WorkId> after) {
  std::sort(after.begin(), after.end());
  nodes_[next_id_] = {std::move(action), std::move(after)};
  return next_id_++;
}

bool WorkGraph::is_finished(const std::vector<WorkId>& work) const {
  return std::none_of(work.begin(), work.end(), [&](WorkId id) { return nodes_.contains(id); });
}

std::vector<WorkId> WorkGraph::everything() const {
  std::vector<WorkId> ids;
  ids.reserve(nodes_.size());
  for (const auto& [id, node] : nodes_) ids.push_back(id);
  return ids;
}

std::vector<WorkId> WorkGraph::schedule(std::vector<WorkId> work) const {
  std::sort(work.begin(), work.end());
  std::vector<WorkId> order;
  std::set<WorkId> expanded;
  std::set<WorkId> placed;
  while (!work.empty()) {
    const WorkId id = work.back();
    const auto node = nodes_.find(id);
    if (node != nodes_.end() && expanded.insert(id).second) {
      work.insert(work.end(), node->second.after.begin(), node->second.after.end());
      continue;
    }
    if (node != nodes_.end() && placed.insert(id).second) order.push_back(id);
    work.pop_back();
  }
  return order;
}

Action WorkGraph::take(WorkId id) {
  return std::move(nodes_.extract(id).mapped().action);
}

}  // namespace graphc::sim
