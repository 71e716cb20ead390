// Checks the IR's invariants. It runs after every pass, so that a broken graph names its culprit.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Throws InternalError, naming the node. Nested functions are checked too, and each call against
// its callee.
void verify(const Function& function);
void verify(const Module& module);

}  // namespace graphc
