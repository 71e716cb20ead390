// A large value that one host kernel writes and the next one reads has left the cache in between.
// So such kernels become the stages of a chain, and take turns at a band of lines.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Takes a fused function.
FunctionRef chain_kernels(const FunctionRef& main);

}  // namespace graphc
