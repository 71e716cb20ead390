#include "passes/partition/schedule.h"

#include <algorithm>

#include "ir/dependencies.h"

namespace graphc {
namespace {

bool enlarges(const Node& view) {
  const Size before = view.operands[0].type().element_count();
  const Size after = view.type().element_count();
  return before != after && (provably_less(before, after) || exact_quotient(after, before));
}

// A view costs nothing where it fuses into its reader. One that broadcasts even follows its reader
// to the host, so that the smaller tensor crosses. A view that the user put on the host stays
// there.
std::vector<bool> find_movable_views(const Function& function) {
  std::vector<bool> movable(function.nodes().size());
  std::vector<bool> pinned(function.nodes().size());
  for (const Value result : function.results()) pinned[result.node->id] = true;
  for (const auto& reader : function.nodes()) {
    for (const Value operand : reader->operands) {
      const Node& view = *operand.node;
      if (view.op != Op::kView) continue;
      const bool can_follow =
          has_device(*reader) && reader->op != Op::kView &&
          (reader->device == view.device || (view.device == Device::kCuda && enlarges(view)));
      pinned[view.id] = pinned[view.id] || !can_follow;
      movable[view.id] = !pinned[view.id];
    }
  }
  return movable;
}

class Scheduler {
 public:
  explicit Scheduler(const Function& function)
      : function_(function), binders_(function), movable_(find_movable_views(function)) {}

  PartitionSchedule earliest(Device first_device) const {
    PartitionSchedule schedule{.first_device = first_device};
    schedule.entries.resize(function_.nodes().size());
    const Node* last_require = nullptr;
    for (const auto& node : function_.nodes()) {
      PartitionSchedule::Entry& entry = schedule.entries[node->id];
      entry.follows_readers = movable_[node->id];
      for (const Value operand : node->operands) wait(entry, *operand.node, schedule);
      for (const Node* binder : binders_.of(*node)) wait(entry, *binder, schedule);
      // A require guards whatever follows it.
      if (last_require != nullptr) wait(entry, *last_require, schedule);
      if (node->op == Op::kRequire) last_require = node.get();
      if (!is_placed(*node)) continue;
      if (schedule.device_of(entry.partition) != node->device) ++entry.partition;
      schedule.partitions = std::max(schedule.partitions, entry.partition + 1);
    }
    return schedule;
  }

  // Work on weights and sizes alone, such as unpacking a weight or making a mask, could all run in
  // the first partition. It waits for its first reader instead, to fuse and to keep memory free.
  void delay_work_on_weights(PartitionSchedule& schedule) const {
    const auto& nodes = function_.nodes();
    std::vector<bool> delays(nodes.size());
    for (const auto& node : nodes) {
      delays[node->id] = node->op != Op::kParameter && !node->types.empty() &&
                         symbols_bound_by(*node).empty() &&
                         std::all_of(node->operands.begin(), node->operands.end(),
                                     [&](Value operand) { return delays[operand.node->id]; });
    }
    std::vector<int> needed(nodes.size(), schedule.partitions - 1);
    for (size_t id = nodes.size(); id-- > 0;) {
      const Node& node = *nodes[id];
      int& partition = schedule.entries[id].partition;
      if (delays[id] && is_placed(node) && &node != schedule.forced_by[partition]) {
        partition = needed[id] - (schedule.device_of(needed[id]) == node.device ? 0 : 1);
      }
      for (const Value operand : node.operands) {
        int& operand_needed = needed[operand.node->id];
        operand_needed = std::min(operand_needed, movable_[id] ? needed[id] : partition);
      }
    }
  }

  // Follows the longest chain back from the last partition. No shorter schedule can hold it, and
  // each partition is there for the chain's first node in it.
  void explain(PartitionSchedule& schedule) const {
    schedule.forced_by.resize(schedule.partitions);
    for (const auto& node : function_.nodes()) {
      const Node*& first = schedule.forced_by[schedule.entries[node->id].partition];
      if (first == nullptr && is_placed(*node)) first = node.get();
    }
    const Node* link = schedule.forced_by.back();
    for (; link != nullptr; link = schedule.entries[link->id].waits_for) {
      schedule.forced_by[schedule.entries[link->id].partition] = link;
    }
  }

 private:
  bool is_placed(const Node& node) const { return has_device(node) && !movable_[node.id]; }

  void wait(PartitionSchedule::Entry& entry, const Node& input,
            const PartitionSchedule& schedule) const {
    const PartitionSchedule::Entry& given = schedule.entries[input.id];
    const Node* cause = is_placed(input) ? &input : given.waits_for;
    if (cause == nullptr || (entry.waits_for != nullptr && given.partition <= entry.partition)) {
      return;
    }
    entry.partition = given.partition;
    entry.waits_for = cause;
  }

  const Function& function_;
  SymbolBinders binders_;
  std::vector<bool> movable_;
};

}  // namespace

bool has_device(const Node& node) {
  return node.kind() != OpKind::kLeaf && node.op != Op::kReadSize && node.op != Op::kRequire;
}

Device PartitionSchedule::device_of(int partition) const {
  if (partition % 2 == 0) return first_device;
  return first_device == Device::kCuda ? Device::kHost : Device::kCuda;
}

PartitionSchedule schedule_partitions(const Function& function) {
  const Scheduler scheduler(function);
  PartitionSchedule best = scheduler.earliest(Device::kCuda);
  if (best.partitions > 1) {
    PartitionSchedule host_first = scheduler.earliest(Device::kHost);
    if (host_first.partitions < best.partitions) best = std::move(host_first);
  }
  scheduler.explain(best);
  if (best.partitions > 1) scheduler.delay_work_on_weights(best);
  return best;
}

}  // namespace graphc
