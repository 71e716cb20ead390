// Does work on weights alone at compile time. A result that would be much larger than the weights
// it comes from is left to the run, so broadcasts and quantized weights stay compact.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef fold_constants(const Function& function);

}  // namespace graphc
