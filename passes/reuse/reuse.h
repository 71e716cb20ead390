// Turns each repeated block into one function, called with each block's own weights. It runs
// after folding and fusion and changes no launch, so sharing costs nothing at run time.
#pragma once

#include "ir/graph.h"

namespace graphc {

void reuse_blocks(Module& module);

}  // namespace graphc
