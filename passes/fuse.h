// Turns all computation into fusion nodes, one for each kernel launch, as passes/fusion_plan.h
// decides. Equal kernels share one body. The only views left are reshapes, which share their
// operand's buffer.
#pragma once

#include "ir/graph.h"

namespace graphc {

// With `fuse` off, each computing node gets a kernel of its own.
void form_kernels(Module& module, bool fuse);

}  // namespace graphc
