// What a node needs besides its operands: the nodes that bind the symbols it mentions.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// The symbols that a read_size, a branch or a loop binds for the nodes after it.
std::span<const Size> symbols_bound_by(const Node& node);

// Where a branch or a loop finds the value of a symbol that it binds.
struct BoundAxis {
  Size symbol;
  int value = 0;  // among the results, and so among a loop's operands too
  int axis = 0;
};
std::vector<BoundAxis> bound_axes(const Node& node);

// How many values a loop carries. It is 0 for any other node.
int carried_count(const Node& node);

// The symbols in a node's types, attributes and nested functions, index symbols aside, that the
// node does not bind itself. In order of first mention.
std::vector<Size> free_symbols(const Node& node);

class SymbolBinders {
 public:
  explicit SymbolBinders(const Function& function);

  // The binding nodes of the function that must run before `node`.
  std::vector<const Node*> of(const Node& node) const;

 private:
  std::unordered_map<Size, const Node*> binders_;
};

// How often each node is an operand or a result of the function, by node id.
std::vector<int> count_uses(const Function& function);

}  // namespace graphc
