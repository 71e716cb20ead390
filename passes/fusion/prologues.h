// For a row or two, as in decoding, a norm's launch costs a GPU more than its work. So where only a
// matmul reads such rows, each of its blocks computes them for itself first, and their own kernel
// runs only when there are more.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Takes a fused function.
FunctionRef add_prologues(const FunctionRef& main);

}  // namespace graphc
