// Joins projections of one value, such as queries, keys and values, into one wider matmul whose
// result is read in slices. Their biases, zero points and scales are joined too. A projection
// whose epilogue is unlike the others' keeps its own kernel.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef merge_siblings(const Function& function);

}  // namespace graphc
