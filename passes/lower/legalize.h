// Rewrites what no kernel template takes. A convolution becomes a matmul over a view of its padded
// input, which is an implicit GEMM because views cost nothing. A product that would waste a tile,
// or whose type has no matmul, becomes a multiplication and a sum.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef legalize(const Function& function);

}  // namespace graphc
