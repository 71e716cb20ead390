// The results of an `if` have sizes such as `a if flag else b`, which hide how each branch makes
// them.
#pragma once

#include <array>

#include "ir/builder/builder.h"

namespace graphc {

using Branches = std::array<FunctionRef, 2>;

// Each with the flag's value put in, if the condition is a flag. Their results then need
// as_shape() to have the node's types again.
Branches specialized_branches(const Node& node);

// The same elements under a shape that is equal when the model runs.
Value as_shape(Builder& b, Value value, const Shape& shape);

// Whether only the branch that is taken knows a size of this result of an `if`.
bool has_bound_size(Value result);
// The shape in which a branch must give a result of the `if`.
Shape shape_in_branch(const Node& node, const Function& branch, size_t result);

}  // namespace graphc
