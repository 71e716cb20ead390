// Moves transposes below the operators that follow them. Between convolutions they then cancel,
// which keeps a network channels-last throughout, and an operator that has lost its transpose can
// fuse into the kernel before it.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef sink_views(const Function& function);

}  // namespace graphc
