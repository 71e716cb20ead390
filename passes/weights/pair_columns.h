// Reorders a weight's columns so that the sums which later meet, as the halves of a head do in a
// rotary embedding, are neighbours. The matmul's epilogue can then combine them.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef pair_columns(const Function& function);

}  // namespace graphc
