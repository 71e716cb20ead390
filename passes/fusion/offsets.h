// The offsets in a kernel's body: the parts of its views, indices and pads that hold no index.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// Leaves of each offset only how well it is aligned. Nodes that are then equal can share their
// code, with the vectors that each would have had.
Attributes with_blurred_offsets(const Node& node);

// What differs among the offsets of bodies that are equal once blurred, as symbols.
class SharedOffsets {
 public:
  struct Variable {
    Size symbol;
    std::vector<int64_t> values;  // by body
  };

  explicit SharedOffsets(std::span<const Function* const> bodies);

  const std::vector<Variable>& variables() const { return variables_; }
  // Of a node of the first body, in terms of the variables.
  const Attributes& attributes_of(const Node& node) const { return attributes_[node.id]; }
  // How many of the bodies differ in their offsets.
  size_t variants() const;

 private:
  Size generalize(std::span<const Size> offsets);
  Size generalize(std::vector<int64_t> numbers);

  std::vector<Variable> variables_;
  std::vector<Attributes> attributes_;
};

}  // namespace graphc
