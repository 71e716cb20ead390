// The launch of a matmul whose rows choose their matrices (templates/chosen_matrices.cuh).
#pragma once

#include <string>

#include "codegen/cuda/matmul_schedule.h"
#include "codegen/kernel/product_forms.h"
#include "codegen/kernel/signature.h"

namespace graphc {

// What the tiles are chosen for: the rows, spread evenly over the matrices.
void fit_to_runs(MatmulShape& shape);

// Sets the schedule's blocks, and gives the kernel's statement. `sizes` count all the matrices and
// all the rows.
std::string call_for_each_run(Schedule& schedule, const kernel::ProductSizes& sizes,
                              const std::string& problem, kernel::Signature& signature);

}  // namespace graphc
