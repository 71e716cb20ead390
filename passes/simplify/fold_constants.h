// Does work on weights alone at compile time. A result that would be much larger than the weights
// it comes from is left to the run, so broadcasts and quantized weights stay compact.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Of the constants in `main` and in all that it calls.
int64_t weight_bytes(const Function& main);

// `model_bytes` is weight_bytes() before any fold, so that one fold's results cannot raise the next
// one's allowance.
FunctionRef fold_constants(const Function& function, int64_t model_bytes);

}  // namespace graphc
