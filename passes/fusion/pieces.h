// Lets the kernels that compute the pieces of a concatenation store them where they belong, so that
// no kernel copies them.
#pragma once

#include "passes/fusion/fusion_plan.h"

namespace graphc {

// Turns such concatenations into chains of `place`, each link right after its piece. Gives null if
// the plan, which is the function's, has none that gains by it.
FunctionRef place_pieces(const Function& function, const FusionPlan& plan);

}  // namespace graphc
