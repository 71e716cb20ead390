// Gives f32 matmuls and convolutions 16-bit operands, which their producers then store. Products
// still accumulate in f32, and everything else computes in f32, so masks, norms and residual sums
// keep their range.
#pragma once

#include "ir/graph.h"

namespace graphc {

// The source nodes that multiply by a matrix made from indices alone, such as a cosine
// transform that a model spells out. That is no weight, whose rounding a model was trained to bear.
// Folding hides the difference.
std::vector<bool> sources_with_computed_matrices(const Module& module);

// `spared` marks the source nodes that stay in f32, by position in Module::sources.
FunctionRef lower_precision(const Function& function, DType narrow,
                            const std::vector<bool>& spared);

}  // namespace graphc
