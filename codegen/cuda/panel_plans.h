// The tiles of templates/matmul/matmul_panels.cuh, for floats times quantized weights.
#pragma once

#include "codegen/cuda/matmul_plan.h"

namespace graphc {

// For a shape that has `panels`. None of them splits yet.
std::vector<MatmulPlan> panel_plans(const MatmulShape& shape, const Target& gpu);

}  // namespace graphc
