// Copies nodes into a new function in any order, redirecting operands to their copies.
// ir/rewrite.h is the richer tool for passes that keep the order and build new nodes.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "ir/kernel_description.h"

namespace graphc {

class FunctionCopier {
 public:
  explicit FunctionCopier(const Function& source) : FunctionCopier(source, source.name()) {}
  FunctionCopier(const Function& source, std::string name)
      : source_(source),
        target_(std::make_shared<Function>(std::move(name))),
        copies_(source.nodes().size()) {}

  Function& target() { return *target_; }
  bool has_copied(const Node& node) const { return static_cast<bool>(copies_[node.id]); }

  // Takes a node of the source, or an edited copy of one.
  void copy(Node node) {
    const int id = node.id;
    node.operands = copies_of(std::move(node.operands));
    copies_[id] = target_->append(std::move(node)).value();
  }

  // Lets a value of the new function stand for the node's first result.
  void redirect(const Node& node, Value value) { copies_[node.id] = value; }
  // The same for one result of several, whose copies need not be one node's.
  void redirect(Value result, Value value) {
    if (result.result == 0) return redirect(*result.node, value);
    later_results_[result] = value;
  }

  // A leaf is copied when it is first needed.
  std::vector<Value> copies_of(std::vector<Value> values) {
    for (Value& value : values) {
      if (value.result > 0 && later_results_.contains(value)) {
        value = later_results_[value];
        continue;
      }
      Value& first = copies_[value.node->id];
      if (!first && value.node->kind() == OpKind::kLeaf)
        first = target_->append(*value.node).value();
      value = {first.node, first.result + value.result};
    }
    return values;
  }

  // Copies the nodes that have no copy yet, in order.
  void copy_rest() {
    for (const auto& node : source_.nodes()) {
      if (!has_copied(*node)) copy(*node);
    }
  }

  FunctionRef finish() {
    target_->set_results(copies_of(source_.results()));
    if (const KernelDescription* description = source_.description()) {
      target_->describe(description->moved([&](Value value) { return copies_of({value})[0]; }));
    }
    return target_;
  }

 private:
  const Function& source_;
  std::shared_ptr<Function> target_;
  std::vector<Value> copies_;  // each source node's first result
  std::unordered_map<Value, Value> later_results_;
};

}  // namespace graphc
