// Turns work that was built for one element of a batch into the same work for all of them, as vmap
// does. Each primitive has one rule, so no composite needs its own.
#pragma once

#include <limits>
#include <unordered_map>
#include <vector>

#include "ir/builder/builder.h"

namespace graphc::ops {

class Batch {
 public:
  Batch(Builder& b, Size count) : b_(b), count_(count) {}

  // Stands for any one slice along x's first axis. What is built from it is only a pattern for
  // stacked(), and must be dead in the end.
  Value element_of(Value x);
  // What `value` is for each element, along a new first axis. A node with no rule becomes a loop.
  Value stacked(Value value);

 private:
  bool may_vary(const Node& node) const { return node.id >= first_element_; }
  void visit(const Node& node);

  Builder& b_;
  Size count_;
  int first_element_ = std::numeric_limits<int>::max();  // the lowest id of a stand-in
  // Each visited node's stacked results; none if it is the same for all elements.
  std::unordered_map<const Node*, std::vector<Value>> stacks_;
};

// A stand-in that is not dead, in a function that has not been partitioned. Something has kept it
// past its batch, or has read a size from it.
const Node* find_escaped_element(const Function& function);

}  // namespace graphc::ops
