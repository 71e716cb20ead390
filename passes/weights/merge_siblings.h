// Joins projections of one value, such as queries, keys and values, into one wider matmul whose
// result is read in slices. A projection with an epilogue beyond its bias keeps its own kernel.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef merge_siblings(const Function& function);

}  // namespace graphc
