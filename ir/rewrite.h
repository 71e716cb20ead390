// Rebuilds a function node by node, dropping what is dead. Most passes are one rule on top of this.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/builder/builder.h"

namespace graphc {

// How often each node is used by a live node or as a result, by node id. Parameters and checks
// count as used once more, so a node is dead exactly if its count is 0.
std::vector<int> count_live_uses(const Function& function);

class Rewriter {
 public:
  // Returns what replaces the node's one result, or nothing to keep the node.
  using Rule = std::function<std::optional<Value>(const Node&)>;

  explicit Rewriter(const Function& function);

  // While a rule runs, the builder's site is that of the node.
  FunctionRef run(const Rule& rule);

  Builder& builder() { return builder_; }
  int uses(const Node& old) const { return uses_[old.id]; }

  // From the old function's values to the new one's.
  Value operator[](Value old) const;
  std::vector<Value> operands(const Node& old) const;

  // Builds the node again on other operands, composing views and folding as the builder does.
  Value remake(const Node& old, const std::vector<Value>& operands);
  // Lets `replacement`, a node of the new function, stand for all of the node's results.
  void replace(const Node& old, const Node& replacement);

 private:
  const Function& function_;
  std::vector<int> uses_;
  std::vector<Value> mapped_;  // each old node's first result
  Builder builder_;
};

using FunctionPass = std::function<FunctionRef(const Function&)>;

// Applies a pass to every branch and loop body, innermost first, and then to the function.
FunctionRef transform_nested(const FunctionRef& function, const FunctionPass& pass);

}  // namespace graphc
