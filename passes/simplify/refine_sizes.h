// Narrows each input symbol to the values that the model's own checks allow. A model that slices a
// table of 512 positions to its length leaves min(length, 512) everywhere; once the length is known
// to be at most 512, that is just the length. Symbols that the checks equate become one.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef refine_sizes(const FunctionRef& main);

// In the function and in all that it holds. Checks that become true are dropped.
FunctionRef substitute_sizes(const Function& function, const SizeSubstitution& substitution);

}  // namespace graphc
