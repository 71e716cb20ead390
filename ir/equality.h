// Structural equality. Names, source nodes and partitions do not count.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace graphc {

// These look at what a node does, not at which values it reads.
size_t hash_operation(const Node& node);
bool same_operation(const Node& a, const Node& b);

// Hands out one object for all equal functions. Their nested functions must be interned first.
class FunctionInterner {
 public:
  // The equal function that was added before, or null.
  FunctionRef find(const Function& function) const;
  void add(const FunctionRef& function);

 private:
  std::unordered_multimap<size_t, FunctionRef> functions_;
};

}  // namespace graphc
