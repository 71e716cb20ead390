// Joins the two projections of a gated unit, such as silu(x W) * (x V), into one matmul whose
// columns alternate between them. Each pair of products then meets in that matmul's epilogue.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef merge_gates(const Function& function);

}  // namespace graphc
