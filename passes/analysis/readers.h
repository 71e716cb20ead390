// Who reads each node of a function that is being rewritten.
#pragma once

#include <vector>

#include "ir/rewrite.h"

namespace graphc {

class Readers {
 public:
  Readers(const Function& function, const Rewriter& rewriter)
      : rewriter_(rewriter), readers_(function.nodes().size()) {
    for (const auto& node : function.nodes()) {
      if (rewriter.uses(*node) == 0) continue;
      for (const Value operand : node->operands) readers_[operand.node->id].push_back(node.get());
    }
  }

  // The live ones, once for each operand.
  const std::vector<const Node*>& of(const Node& node) const { return readers_[node.id]; }
  // False if the node has another use too, as a result does.
  bool are_all_uses(const Node& node) const { return rewriter_.uses(node) == std::ssize(of(node)); }

 private:
  const Rewriter& rewriter_;
  std::vector<std::vector<const Node*>> readers_;
};

}  // namespace graphc
