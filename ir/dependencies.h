// What a node needs besides its operands: the read_size nodes that bind the symbols it mentions.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// The symbols in a node's types, attributes and nested functions, index symbols aside, that the
// node does not bind itself. In order of first mention.
std::vector<Size> free_symbols(const Node& node);

class SymbolBinders {
 public:
  explicit SymbolBinders(const Function& function);

  // The read_size nodes of the function that must run before `node`.
  std::vector<const Node*> of(const Node& node) const;

 private:
  std::unordered_map<Size, const Node*> binders_;
};

// How often each node is an operand or a result of the function, by node id.
std::vector<int> count_uses(const Function& function);

}  // namespace graphc
