#include "passes/fusion/fuse.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/dependencies.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/fusion/chains.h"
#include "passes/fusion/describe.h"
#include "passes/fusion/kernel_bodies.h"
#include "passes/fusion/lift_scalars.h"
#include "passes/fusion/pieces.h"
#include "passes/fusion/prologues.h"
#include "passes/fusion/row_order.h"
#include "passes/fusion/stacks.h"

namespace graphc {
namespace {

class KernelFormer {
 public:
  KernelFormer(const Function& function, FusionPlan plan, KernelBodies& bodies)
      : function_(function),
        plan_(std::move(plan)),
        uses_(count_uses(function)),
        bodies_(bodies),
        result_(std::make_shared<Function>(function.name())),
        copies_(function.nodes().size()),
        visited_by_(function.nodes().size(), -1) {}

  FunctionRef run() {
    const Node* last = nullptr;
    for (const auto& node : function_.nodes()) {
      const FusionDecision& decision = plan_[*node];
      if (decision.stop == FusionStop::kNone || is_made_on_demand(*node) || is_stored_later(*node))
        continue;
      if (node->kind() != OpKind::kLeaf && node->op != Op::kRequire && node->op != Op::kReadSize) {
        last = node.get();
      }
      const bool computes = node->kind() != OpKind::kLeaf && node->kind() != OpKind::kHostStep &&
                            node->kind() != OpKind::kNested;
      copies_[node->id] = computes ? add_kernel(*node, *node) : add_copy(*node);
    }
    std::vector<Value> results = function_.results();
    for (Value& result : results)
      result = in_memory(result, last != nullptr ? *last : *result.node);
    result_->set_results(std::move(results));
    return result_;
  }

 private:
  // Fills and index tensors belong to no device, so they are made where they are read.
  static bool is_made_on_demand(const Node& node) {
    return node.op == Op::kFill || node.op == Op::kIndex;
  }

  bool is_stored_later(const Node& node) const {
    return plan_[node].stored_by != nullptr ||
           (node.op == Op::kView && !copies_[node.operands[0].node->id] && is_reshape(node) &&
            is_stored_later(*node.operands[0].node));
  }

  Value in_memory(Value value, const Node& reader) {
    if (is_made_on_demand(*value.node)) return add_kernel(*value.node, reader);
    Value& first = copies_[value.node->id];
    if (!first) first = add_copy(*value.node);  // a reshape that had to wait for its operand
    return {first.node, first.result + value.result};
  }

  Value add_copy(const Node& node) {
    Node copy = node;
    for (Value& operand : copy.operands) operand = in_memory(operand, node);
    return result_->append(std::move(copy)).value();
  }

  Value add_kernel(const Node& root, const Node& site) {
    if (is_reshape(root)) return add_copy(root);
    KernelNodes kernel = collect(root);
    Origins origins;
    for (const Node* member : kernel.members) {
      // A view or a conversion that several kernels repeat is the work of none of them.
      const bool repeated = plan_[*member].free && !plan_[*member].in_attention &&
                            (uses_[member->id] > 1 || member->op == Op::kCast);
      if (member == &root || (member->kind() != OpKind::kLeaf && !repeated)) {
        merge_into(origins, member->origins);
      }
    }
    const attr::Call call{bodies_.body_of(kernel, site.device),
                          std::string(describe(plan_[root].stop))};
    for (Value& operand : kernel.operands) operand = in_memory(operand, site);
    std::vector<Type> types;
    types.reserve(kernel.results.size());
    for (const Node* result : kernel.results) types.push_back(result->type());
    const Node& added = result_->append({Op::kFusion, std::move(kernel.operands), std::move(types),
                                         call, std::move(origins), site.device, site.partition});
    for (int result = 1; result < std::ssize(kernel.results); ++result) {
      copies_[kernel.results[result]->id] = added.value(result);
    }
    return added.value();
  }

  // Depth first in operand order, so that equal kernels list their nodes alike.
  KernelNodes collect(const Node& root) {
    KernelNodes kernel{.results = {&root}};
    const int visit = next_visit_++;
    std::vector<std::pair<const Node*, size_t>> stack = {{&root, 0}};
    if (const auto split = plan_.splits.find(&root); split != plan_.splits.end()) {
      kernel.sweeps = split->second.sweeps;
      for (auto sweep = kernel.sweeps.rbegin() + 1; sweep != kernel.sweeps.rend(); ++sweep) {
        stack.emplace_back(sweep->result, 0);
      }
    }
    while (!stack.empty()) {
      const Node& node = *stack.back().first;
      const size_t which = stack.back().second++;
      if (which == 0) visited_by_[node.id] = visit;
      if (which == node.operands.size()) {
        kernel.members.push_back(&node);
        if (plan_[node].rounded && &node != &root) kernel.rounded.push_back(&node);
        if (plan_[node].stored_by == &root) kernel.results.push_back(&node);
        stack.pop_back();
        continue;
      }
      const Value operand = node.operands[which];
      const FusionDecision& decision = plan_[*operand.node];
      if (reads_from_memory(node, which) ||
          (!decision.free && decision.stop != FusionStop::kNone && decision.stored_by != &root)) {
        std::vector<Value>& operands = kernel.operands;
        if (std::find(operands.begin(), operands.end(), operand) == operands.end()) {
          operands.push_back(operand);
        }
      } else if (std::exchange(visited_by_[operand.node->id], visit) != visit) {
        stack.emplace_back(operand.node, 0);
      }
    }
    const auto attention = plan_.attentions.find(anchor_among(kernel.members));
    kernel.description = describe_kernel(
        kernel.members, attention != plan_.attentions.end() ? &attention->second : nullptr);
    return kernel;
  }

  const Function& function_;
  FusionPlan plan_;
  std::vector<int> uses_;
  KernelBodies& bodies_;
  std::shared_ptr<Function> result_;
  std::vector<Value> copies_;  // each node's first result
  std::vector<int> visited_by_;
  int next_visit_ = 0;
};

FunctionRef form_kernels(const Function& function, const FusionOptions& options,
                         KernelBodies& bodies) {
  if (!options.fuse) return KernelFormer(function, plan_fusion(function, options), bodies).run();
  FunctionRef rewritten = gather_split_epilogues(function);
  const Function* current = rewritten ? rewritten.get() : &function;
  FusionPlan plan = plan_fusion(*current, options);
  for (const auto improve : {compute_in_row_order, place_pieces}) {
    FunctionRef improved = improve(*current, plan);
    if (!improved) continue;
    plan = plan_fusion(*improved, options);
    rewritten = std::move(improved);
    current = rewritten.get();
  }
  return KernelFormer(*current, std::move(plan), bodies).run();
}

void report_kernels(Module& module) {
  std::vector<std::unordered_set<const Function*>> seen(module.report.partitions.size());
  for (const auto& top : module.main->nodes()) {
    if (top->partition >= std::ssize(seen)) continue;
    PartitionReport& report = module.report.partitions[top->partition];
    std::vector<const Node*> pending = {top.get()};
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      for (const FunctionRef& body : functions_in(node.attributes)) {
        if (node.op != Op::kFusion) {
          for (const auto& inner : body->nodes()) pending.push_back(inner.get());
          continue;
        }
        if (idle_condition(*body) == 1) continue;
        ++report.launches;
        if (seen[top->partition].insert(body.get()).second) report.kernels.push_back(body->name());
      }
    }
  }
}

}  // namespace

void form_kernels(Module& module, const FusionOptions& options) {
  const auto is_nested = [](const auto& node) { return node->kind() == OpKind::kNested; };
  if (options.fuse && std::ranges::any_of(module.main->nodes(), is_nested)) {
    module.main = transform_nested(module.main, stack_in_place);
  }
  KernelBodies bodies(module);
  module.main = transform_nested(module.main, [&](const Function& function) {
    return form_kernels(function, options, bodies);
  });
  module.main = lift_scalars(module.main);
  if (options.fuse && options.prologues) module.main = add_prologues(module.main);
  if (options.fuse && options.chains) module.main = chain_kernels(module.main);
  report_kernels(module);
}

}  // namespace graphc
