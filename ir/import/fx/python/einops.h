// einops asks Dynamo not to look inside its functions, so they stand in the graph as single calls.
#pragma once

#include "ir/import/fx/python/caller.h"

namespace graphc::fx::python {

// rearrange(tensor, pattern, **sizes), repeat(the same) and reduce(tensor, pattern, reduction,
// **sizes).
Object apply_einops_pattern(Caller& py, const Arguments& arguments);

}  // namespace graphc::fx::python
