// Multiplies quantized operands as they are. A matmul or a convolution of two tensors of 8-bit
// levels becomes their exact product in i32, and zero points and scales move behind it. The right
// operand is then i8, and on the host the left one is u8, since those are what the processors
// multiply. On the GPU, two operands of 8-bit floats lose their scales in the same way.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace graphc {

// Where it leaves a quantized product in floats, it says why in that product's source nodes.
FunctionRef multiply_levels(const Function& function, std::vector<SourceNode>& sources);

}  // namespace graphc
