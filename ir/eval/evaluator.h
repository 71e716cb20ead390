// The reference evaluator. It is plain and slow, defines what the operators mean, and folds
// constants. A failed `require` or an index out of range throws InputError.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/tensor/tensor.h"
#include "ir/graph.h"

namespace graphc {

// Hears of each node that computes a tensor, in nested functions too.
using NodeObserver = std::function<void(const Node&, std::span<const Tensor> operands,
                                        const Tensor& result, const SizeBindings&)>;

// Any node but a parameter or a custom one. One that binds symbols adds them to `sizes`.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> operands,
                             SizeBindings& sizes, const NodeObserver& observer = {});

// Binds the symbols of the parameters' shapes from the arguments, unless `sizes` has them.
std::vector<Tensor> evaluate(const Function& function, std::span<const Tensor> arguments,
                             SizeBindings sizes = {}, const NodeObserver& observer = {});

Tensor cast(const Tensor& tensor, DType dtype);

}  // namespace graphc
