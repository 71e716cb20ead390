#include "passes/partition/partition.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "ir/nesting.h"
#include "passes/partition/report.h"
#include "passes/partition/schedule.h"

namespace graphc {
namespace {

// The device of each parameter or result. One without any is at home on both.
using Homes = std::vector<std::optional<Device>>;
// Each nested function, rewritten for each device that holds a node which uses it.
using Variants = std::map<std::pair<const Function*, Device>, FunctionRef>;

class PartitionWriter {
 public:
  PartitionWriter(const Function& source, const PartitionSchedule& schedule, Homes parameter_homes,
                  const Variants& variants, bool is_main)
      : source_(source),
        schedule_(schedule),
        parameter_homes_(std::move(parameter_homes)),
        variants_(variants),
        is_main_(is_main),
        target_(std::make_shared<Function>(source.name())),
        copies_(source.nodes().size()) {}

  FunctionRef run(std::optional<Device> result_home) {
    for (size_t position = 0; position < parameter_homes_.size(); ++position) {
      Node parameter = *source_.parameters()[position].node;
      parameter.device = parameter_homes_[position].value_or(parameter.device);
      copies_[source_.parameters()[position].node->id] = &target_->append(std::move(parameter));
    }
    std::vector<std::vector<const Node*>> members(schedule_.partitions);
    for (const auto& node : source_.nodes()) {
      if (node->kind() == OpKind::kLeaf || follows_readers(*node)) continue;
      members[schedule_.entries[node->id].partition].push_back(node.get());
    }
    for (int partition = 0; partition < schedule_.partitions; ++partition) {
      emit_partition(partition, members[partition]);
    }
    std::vector<Value> results;
    device_ = result_home.value_or(device_);
    for (const Value result : source_.results()) {
      results.push_back(result_home ? local_copy_of(result) : copy_of(result));
    }
    target_->set_results(std::move(results));
    return target_;
  }

 private:
  bool follows_readers(const Node& node) const {
    return schedule_.entries[node.id].follows_readers;
  }

  void emit_partition(int partition, const std::vector<const Node*>& members) {
    device_ = schedule_.device_of(partition);
    partition_ = is_main_ ? partition : 0;
    views_.clear();
    // The transfers come first and together, so that one wait covers them all.
    for (const Node* node : members) {
      if (!has_device(*node)) continue;
      for (const Value operand : node->operands) {
        const Value read = follows_readers(*operand.node) ? operand.node->operands[0] : operand;
        if (is_elsewhere(read)) local_copy_of(read);
      }
    }
    for (const Node* node : members) {
      Node copy = *node;
      for (Value& operand : copy.operands) {
        operand = has_device(*node) ? read(operand) : copy_of(operand);
      }
      for (FunctionRef* callee : functions_in(copy.attributes)) {
        *callee = variants_.at({callee->get(), device_});
      }
      copies_[node->id] = &append(std::move(copy));
    }
  }

  const Node& append(Node node) {
    node.device = device_;
    node.partition = partition_;
    return target_->append(std::move(node));
  }

  bool is_elsewhere(Value value) const {
    if (value.is(Op::kParameter)) {
      const int position = value.node->get<attr::Parameter>().position;
      return parameter_homes_[position].value_or(device_) != device_;
    }
    return value.node->kind() != OpKind::kLeaf && value.node->device != device_;
  }

  // A leaf appears just before its first reader, where its sizes are sure to be bound.
  Value copy_of(Value value) {
    const Node*& copy = copies_[value.node->id];
    if (copy == nullptr) {
      Node leaf = *value.node;
      leaf.device = device_;  // where it is made if it is a result and nothing else computes
      copy = &target_->append(std::move(leaf));
    }
    return copy->value(value.result);
  }

  Value local_copy_of(Value value) {
    if (!is_elsewhere(value)) return copy_of(value);
    Value& transferred = transfers_[value];
    if (!transferred) {
      transferred =
          append({.op = Op::kTransfer, .operands = {copy_of(value)}, .types = {value.type()}})
              .value();
    }
    return transferred;
  }

  Value read(Value value) {
    if (!follows_readers(*value.node)) return local_copy_of(value);
    Value& view = views_[value.node->id];
    if (!view) {
      Node copy = *value.node;
      copy.operands[0] = local_copy_of(copy.operands[0]);
      view = append(std::move(copy)).value();
    }
    return view;
  }

  const Function& source_;
  const PartitionSchedule& schedule_;
  Homes parameter_homes_;
  const Variants& variants_;
  bool is_main_;

  std::shared_ptr<Function> target_;
  std::vector<const Node*> copies_;  // by source node id
  std::unordered_map<Value, Value> transfers_;

  // Of the partition being written.
  Device device_ = Device::kCuda;
  int partition_ = 0;
  std::map<int, Value> views_;
};

// Whether the function and its callees are all on `device` already.
bool needs_no_change(const FunctionRef& function, Device device, const Variants& variants) {
  const auto is_made_elsewhere = [&](Value result) {
    return (result.is(Op::kFill) || result.is(Op::kIndex)) && result.node->device != device;
  };
  if (std::ranges::any_of(function->results(), is_made_elsewhere)) return false;
  return std::all_of(function->nodes().begin(), function->nodes().end(), [&](const auto& node) {
    if (has_device(*node) && node->device != device) return false;
    const std::vector<FunctionRef> callees = functions_in(std::as_const(node->attributes));
    return std::all_of(callees.begin(), callees.end(), [&](const FunctionRef& callee) {
      return variants.at({callee.get(), device}) == callee;
    });
  });
}

Variants place_nested_functions(const Function& main) {
  Variants variants;
  for (const Function* caller : callees_first(main)) {
    for (const auto& node : caller->nodes()) {
      for (const FunctionRef& callee : functions_in(std::as_const(node->attributes))) {
        FunctionRef& variant = variants[{callee.get(), node->device}];
        if (variant) continue;
        if (needs_no_change(callee, node->device, variants)) {
          variant = callee;
          continue;
        }
        const Homes homes(callee->parameters().size(), node->device);
        variant = PartitionWriter(*callee, schedule_partitions(*callee), homes, variants, false)
                      .run(node->device);
      }
    }
  }
  return variants;
}

// A state lives where its next value is computed, or else with its first reader.
Homes find_state_homes(const Module& module, const PartitionSchedule& schedule) {
  const Function& main = *module.main;
  Homes homes(main.parameters().size());
  const size_t first_state = homes.size() - module.states.size();
  for (size_t state = 0; state < module.states.size(); ++state) {
    const Node& next = *main.results()[module.outputs.size() + state].node;
    if (has_device(next)) homes[first_state + state] = next.device;
  }
  for (const auto& node : main.nodes()) {
    for (const Value operand : node->operands) {
      if (!operand.is(Op::kParameter) || !has_device(*node)) continue;
      const size_t position = operand.node->get<attr::Parameter>().position;
      if (position >= first_state && !homes[position]) homes[position] = node->device;
    }
  }
  for (size_t position = first_state; position < homes.size(); ++position) {
    homes[position] = homes[position].value_or(schedule.first_device);
  }
  return homes;
}

}  // namespace

void partition(Module& module) {
  const FunctionRef source = module.main;
  PartitionSchedule schedule = schedule_partitions(*source);
  if (schedule.forced_by[0] == nullptr && !source->nodes().empty()) {
    // Nothing computes, and the leaves carry the device that the model was imported for.
    schedule.first_device = source->nodes().front()->device;
  }
  const Variants variants = place_nested_functions(*source);
  const bool in_place = module.states.empty() && schedule.partitions == 1 &&
                        needs_no_change(source, schedule.first_device, variants);
  if (!in_place) {
    module.main =
        PartitionWriter(*source, schedule, find_state_homes(module, schedule), variants, true)
            .run(std::nullopt);
  }
  report_partitions(module, schedule);
}

}  // namespace graphc
