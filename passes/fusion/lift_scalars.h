// Lets kernels that differ only in scalars and offsets share one body, which loads them as weights.
// Quantized models have scales of their own in every layer, and a traced loop takes another slice
// in every step. Each layer or step would otherwise be compiled anew.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Takes a fused function. A shared body binds each offset with a read_size.
FunctionRef lift_scalars(const FunctionRef& function);

}  // namespace graphc
