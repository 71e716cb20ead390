// Moves constant factors from the operands of a product of two activations to its result. Exporters
// scale queries and keys before attention, which would cost a kernel each and keep their
// projections apart.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef hoist_scales(const Function& function);

}  // namespace graphc
