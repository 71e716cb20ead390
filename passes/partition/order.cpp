#include "passes/partition/order.h"

#include <algorithm>

#include "ir/copier.h"
#include "ir/dependencies.h"

namespace graphc {
namespace {

class Orderer {
 public:
  explicit Orderer(const Function& function)
      : function_(function),
        binders_(function),
        copier_(function),
        depths_(function.nodes().size()) {
    for (const auto& node : function.nodes()) {
      for (const Value operand : node->operands) {
        depths_[node->id] = std::max(depths_[node->id], depths_[operand.node->id] + 1);
      }
    }
  }

  FunctionRef run() {
    for (const Value parameter : function_.parameters()) place(*parameter.node);
    // Checks keep their order and come first, since they guard what followed them.
    for (const auto& node : function_.nodes()) {
      if (node->op == Op::kRequire) place(*node);
    }
    std::vector<const Node*> results;
    for (const Value result : function_.results()) results.push_back(result.node);
    for (const Node* node : deepest_first(std::move(results))) place(*node);
    return copier_.finish();
  }

 private:
  // Finishing the previous layer first keeps a layer's side inputs with the layer.
  std::vector<const Node*> deepest_first(std::vector<const Node*> nodes) const {
    const auto deeper = [&](const Node* a, const Node* b) {
      return depths_[a->id] > depths_[b->id];
    };
    if (!std::is_sorted(nodes.begin(), nodes.end(), deeper)) {
      std::stable_sort(nodes.begin(), nodes.end(), deeper);
    }
    return nodes;
  }

  void place(const Node& root) {
    struct Visit {
      const Node* node;
      bool ready;
    };
    std::vector<Visit> stack = {{&root, false}};
    while (!stack.empty()) {
      const auto [node, ready] = stack.back();
      stack.pop_back();
      if (copier_.has_copied(*node)) continue;
      if (ready) {
        copier_.copy(*node);
        continue;
      }
      stack.push_back({node, true});
      std::vector<const Node*> needed = binders_.of(*node);
      for (const Value operand : node->operands) needed.push_back(operand.node);
      needed = deepest_first(std::move(needed));
      for (size_t which = needed.size(); which-- > 0;) stack.push_back({needed[which], false});
    }
  }

  const Function& function_;
  SymbolBinders binders_;
  FunctionCopier copier_;
  std::vector<int> depths_;  // the longest path from a leaf
};

}  // namespace

FunctionRef order_nodes(const Function& function) {
  return Orderer(function).run();
}

}  // namespace graphc
