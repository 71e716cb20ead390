// The reference evaluator. It is plain and slow, defines what the operators mean, and folds
// constants. A failed `require` or an index out of range throws InputError.
#pragma once

#include <span>
#include <vector>

#include "core/tensor/tensor.h"
#include "ir/graph.h"

namespace graphc {

// Any node but a parameter or a custom one. A read_size adds to `sizes`.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> operands,
                             SizeBindings& sizes);

// Binds the symbols of the parameters' shapes from the arguments, unless `sizes` has them.
std::vector<Tensor> evaluate(const Function& function, std::span<const Tensor> arguments,
                             SizeBindings sizes = {});

}  // namespace graphc
