// A loop that concatenates to a value which it carries would copy all of that in every turn. This
// stores the value with its growing axis first, where an `append` adds to it in place, and gives
// its readers a view. A counted loop that never reads the value stacks the pieces instead.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef append_in_place(const FunctionRef& main);

}  // namespace graphc
