// Finds the matmul operands that a GPU's copy engine can read by itself.
#pragma once

#include <optional>

#include "codegen/kernel/product_forms.h"
#include "core/artifact/manifest.h"

namespace graphc {

// `lines` is the product's rows for A, and its columns for B. The result's `parameter` is a
// position among the body's parameters, and its `box_lines` is left to the schedule.
std::optional<manifest::TensorMap> as_matrix(const kernel::OperandForm& operand, Size lines,
                                             Size depth);

}  // namespace graphc
