// The layouts in which a GPU's templates take quantized weights.
#pragma once

#include "ir/encoding.h"

namespace graphc {

// Each column in one piece, for a weight that the tensor cores multiply as it is.
Layout column_layout();

// As codegen/cuda/templates/matmul/panels.cuh describes. None for a format that it does not widen.
std::optional<Layout> fragment_layout(Format levels);
Layout fragment_parameter_layout();
inline constexpr int kFragmentDepth = 16;  // has one scale for each column

}  // namespace graphc
