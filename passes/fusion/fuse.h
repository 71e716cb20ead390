// Turns all computation into fusion nodes, one for each kernel launch, as
// passes/fusion/fusion_plan.h decides. Equal kernels share one body. The only views left are
// reshapes, which share their operand's buffer.
#pragma once

#include "passes/fusion/fusion_plan.h"

namespace graphc {

void form_kernels(Module& module, const FusionOptions& options);

}  // namespace graphc
