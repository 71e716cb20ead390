// Has a loop's kernels store each turn's slice straight into the stacked result, which the loop
// then carries. That saves a copy in every turn.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef stack_in_place(const Function& function);

}  // namespace graphc
