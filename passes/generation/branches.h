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

}  // namespace graphc
