// Multiplies a convolution's weights by the per-channel factor that follows it, as batch norm's
// does.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef fold_norms(const Function& function);

}  // namespace graphc
