// Lets a norm whose rows lie across memory, as the groups of a channels-last image do, be one
// kernel on a GPU. What follows its statistics is computed row by row, and a `place` puts it back.
#pragma once

#include "passes/fusion/fusion_plan.h"

namespace graphc {

// Only where the plan has a kernel that does nothing but apply the statistics. Null if there is
// none.
FunctionRef compute_in_row_order(const Function& function, const FusionPlan& plan);

}  // namespace graphc
