#include "passes/weights/merge_gates.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/weights/join_weights.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

constexpr int kLongestGate = 32;

class GateMerger {
 public:
  explicit GateMerger(const Function& function)
      : function_(function),
        rewriter_(function),
        builder_(rewriter_.builder()),
        readers_(function, rewriter_) {
    std::unordered_map<Value, const Node*> waiting;  // by the value that it projects
    for (const auto& node : function.nodes()) {
      if (!is_projection(*node)) continue;
      const Node*& earlier = waiting[node->operands[0]];
      if (earlier != nullptr && meet(*earlier, *node)) {
        partners_[std::exchange(earlier, nullptr)] = node.get();
      } else {
        earlier = node.get();
      }
    }
  }

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      if (const auto second = seconds_.find(&node); second != seconds_.end()) {
        return half(second->second, 1);
      }
      const auto partner = partners_.find(&node);
      if (partner == partners_.end()) return std::nullopt;
      return half(seconds_[partner->second] = merge(node, *partner->second), 0);
    });
  }

 private:
  bool is_projection(const Node& node) const {
    if (node.op != Op::kMatMul || rewriter_.uses(node) == 0 || node.type().rank() != 2)
      return false;
    const Value weight = node.operands[1];
    return is_weight(weight) ? is_own_weight(rewriter_, weight)
                             : is_joinable(weight) && rewriter_.uses(*weight.node) == 1;
  }

  // Whether elementwise work leads from both to one value, and nothing else reads any of it.
  bool meet(const Node& first, const Node& second) const {
    if (first.type() != second.type() || first.device != second.device ||
        !can_join(first.operands[1], second.operands[1])) {
      return false;
    }
    std::set<int> front = {first.id, second.id};
    for (int steps = 0; front.size() > 1 && steps < kLongestGate; ++steps) {
      const Node& node = *function_.nodes()[front.extract(front.begin()).value()];
      if (!readers_.are_all_uses(node)) return false;
      for (const Node* reader : readers_.of(node)) {
        const bool keeps_places = reader->kind() == OpKind::kElementwise || is_reshape(*reader);
        if (!keeps_places || reader->device != first.device) return false;
        front.insert(reader->id);
      }
    }
    return front.size() == 1;
  }

  Value merge(const Node& first, const Node& second) {
    const Origins own = builder_.site().origins;
    merge_into(builder_.site().origins, second.origins);
    const Value weight =
        join_weights(builder_, {{first.operands[1], second.operands[1]}}, Joining::kAlternating);
    const Value merged = builder_.matmul(rewriter_[first.operands[0]], weight, first.type().dtype);
    builder_.site().origins = own;
    return merged;
  }

  Value half(Value merged, int which) {
    return builder_.narrow(merged, 1, which, floor_div(merged.size(1), 2), 2);
  }

  const Function& function_;
  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
  std::unordered_map<const Node*, const Node*> partners_;  // by the earlier matmul
  std::unordered_map<const Node*, Value> seconds_;         // the merged one, by the later
};

}  // namespace

FunctionRef merge_gates(const Function& function) {
  return GateMerger(function).run();
}

}  // namespace graphc
