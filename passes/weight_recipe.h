// Work on weights that waits until the artifact is written.
#pragma once

#include <vector>

#include "core/tensor.h"
#include "ir/graph.h"

namespace graphc {

// The value of a node whose sizes are fixed. It is deferred if the operator is a cheap one.
Tensor evaluate_later(const Node& node, std::vector<Tensor> operands);

}  // namespace graphc
