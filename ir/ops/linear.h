// Products that come down to Builder::matmul.
#pragma once

#include <string_view>

#include "ir/builder/builder.h"

namespace graphc::ops {

// Swaps the last two axes.
Value transpose_matrices(Builder& b, Value x);
// x[..., K] by weight[N, K], plus `bias` unless it is none.
Value linear(Builder& b, Value x, Value weight, Value bias);
// alpha * (left @ right) + beta * addend. The addend may be none, and is not read if beta is 0.
Value gemm(Builder& b, Value left, Value right, Value addend, double alpha = 1, double beta = 1);
// NumPy's einsum, with ellipses, diagonals and implicit outputs. Operands have one type.
Value einsum(Builder& b, std::string_view equation, const std::vector<Value>& operands);

}  // namespace graphc::ops
