// Lets kernels that differ only in scalars share one body, which loads them as weights. Quantized
// models have scales of their own in every layer, and would otherwise compile every layer anew.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Takes a fused function.
FunctionRef lift_scalars(const FunctionRef& function);

}  // namespace graphc
