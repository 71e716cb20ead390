#include "passes/partition/report.h"

#include <algorithm>
#include <map>

#include "core/support/error.h"
#include "ir/dependencies.h"
#include "ir/nesting.h"

namespace graphc {
namespace {

// What became of one source node.
struct Fate {
  int partition = -1;  // where its work ends, or -1 if none is left
  bool on_host = false;
};

class Reporter {
 public:
  Reporter(const Module& module, const PartitionSchedule& schedule)
      : module_(module),
        schedule_(schedule),
        fates_(module.sources.size()),
        nested_elsewhere_(schedule.partitions) {
    for (const auto& node : module.main->nodes()) trace_with_callees(*node);
  }

  std::vector<PartitionReport> partitions() const {
    std::vector<PartitionReport> reports(schedule_.partitions);
    for (int id = 0; id < schedule_.partitions; ++id) {
      reports[id].device = schedule_.device_of(id);
      reports[id].reason = reason(id);
      if (const SourceNode* source = source_of(schedule_.forced_by[id])) {
        reports[id].forced_by = source->name;
      }
    }
    for (size_t source = 0; source < fates_.size(); ++source) {
      if (fates_[source].partition < 0) continue;
      reports[fates_[source].partition].nodes.push_back(module_.sources[source].name);
    }
    add_edges(reports);
    return reports;
  }

  std::vector<OperatorReport> operators() const {
    std::map<std::string_view, OperatorReport> by_name;
    for (size_t source = 0; source < fates_.size(); ++source) {
      const Fate& fate = fates_[source];
      OperatorReport& report = by_name[module_.sources[source].op];
      ++report.count;
      report.on_host += fate.on_host ? 1 : 0;
      report.removed += fate.partition < 0 ? 1 : 0;
    }
    std::vector<OperatorReport> reports;
    for (auto& [name, report] : by_name) {
      report.name = name;
      reports.push_back(std::move(report));
    }
    std::stable_sort(reports.begin(), reports.end(),
                     [](const auto& a, const auto& b) { return a.count > b.count; });
    return reports;
  }

 private:
  void trace_with_callees(const Node& node) {
    trace(node, node.partition);
    if (node.kind() != OpKind::kNested) return;
    for (const FunctionRef& callee : functions_in(node.attributes)) {
      for (const Function* function : callees_first(*callee)) {
        for (const auto& inner : function->nodes()) {
          trace(*inner, node.partition);
          if (has_device(*inner) && inner->device != node.device) {
            nested_elsewhere_[node.partition] = true;
          }
        }
      }
    }
  }

  // A view may be repeated in several partitions, so it counts only for want of other work.
  void trace(const Node& node, int partition) {
    if (node.kind() == OpKind::kLeaf || node.op == Op::kRequire || node.op == Op::kTransfer) return;
    const bool computes = has_device(node) && node.op != Op::kView;
    for (const int origin : node.origins) {
      Fate& fate = fates_[origin];
      if (computes || fate.partition < 0) {
        fate.partition = partition;
        fate.on_host = node.device == Device::kHost;
      }
    }
  }

  void add_edges(std::vector<PartitionReport>& reports) const {
    const SymbolBinders binders(*module_.main);
    for (const auto& node : module_.main->nodes()) {
      if (node->kind() == OpKind::kLeaf) continue;
      PartitionReport& report = reports[node->partition];
      const auto reads = [&](const Node& input) {
        if (input.kind() == OpKind::kLeaf || input.partition == node->partition) return;
        report.after.push_back(input.partition);
      };
      for (const Value operand : node->operands) reads(*operand.node);
      for (const Node* binder : binders.of(*node)) reads(*binder);
      if (node->op == Op::kTransfer) report.bytes_in += node->type().bytes();
    }
    for (PartitionReport& report : reports) {
      std::sort(report.after.begin(), report.after.end());
      report.after.erase(std::unique(report.after.begin(), report.after.end()), report.after.end());
    }
  }

  // A node may stand for several source nodes. One that was placed where the node is explains best.
  const SourceNode* source_of(const Node* node) const {
    if (node == nullptr || node->origins.empty()) return nullptr;
    for (const int origin : node->origins) {
      const SourceNode& source = module_.sources[origin];
      if (source.on_host == (node->device == Device::kHost)) return &source;
    }
    return &module_.sources[node->origins.front()];
  }

  std::string label(const Node& node) const {
    const SourceNode* source = source_of(&node);
    if (source == nullptr) return fmt::format("a {} node", info(node.op).name);
    return fmt::format("'{}' ({})", source->name, source->op);
  }

  std::string why_here(const Node& node) const {
    if (node.device == Device::kCuda) return "runs on the GPU";
    if (const auto* custom = std::get_if<attr::Custom>(&node.attributes)) {
      return custom->known ? "runs on the host, where its plugin implements it"
                           : "is an unknown operator, planned on the host";
    }
    const SourceNode* source = source_of(&node);
    return source != nullptr && source->on_host ? "runs on the host, as --host-ops asks"
                                                : "runs on the host";
  }

  std::string main_reason(int id) const {
    const Node* node = schedule_.forced_by[id];
    if (node == nullptr) return "the outputs need no computation";
    const std::string here = label(*node) + ' ' + why_here(*node);
    if (schedule_.partitions == 1) {
      if (node->device == Device::kCuda) return "everything runs on the GPU";
      return node->op == Op::kCustom ? here : "everything runs on the host";
    }
    const Node* awaited = schedule_.entries[node->id].waits_for;
    if (id == 0) return here + ", and needs nothing from the other device";
    if (awaited == nullptr) return here + ", unlike partition 0";
    return fmt::format("{}, and needs {} from partition {}", here, label(*awaited), id - 1);
  }

  std::string reason(int id) const {
    if (!nested_elsewhere_[id]) return main_reason(id);
    return (schedule_.partitions == 1 ? "no top-level node needs the other device"
                                      : main_reason(id)) +
           "; a branch or loop body here moves data to the other device and back";
  }

  const Module& module_;
  const PartitionSchedule& schedule_;
  std::vector<Fate> fates_;
  std::vector<bool> nested_elsewhere_;
};

}  // namespace

void report_partitions(Module& module, const PartitionSchedule& schedule) {
  const Reporter reporter(module, schedule);
  module.report.partitions = reporter.partitions();
  module.report.operators = reporter.operators();
}

}  // namespace graphc
