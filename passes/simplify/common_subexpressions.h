// Computes equal work once, stores equal weights once, and shares equal branch and loop bodies.
// Operands of a commutative operator may come in either order.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef merge_common_subexpressions(const Function& function);

}  // namespace graphc
