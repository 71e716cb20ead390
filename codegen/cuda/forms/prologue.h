// The variant of a matmul in which each block first computes the rows of A: see
// passes/fusion/prologues.h.
#pragma once

#include "codegen/cuda/cuda_kernel.h"
#include "codegen/cuda/product_kernel.h"

namespace graphc {

// Where it is not 0, the kernel must take this variant. 0 for one that has no prologue.
Size prologue_condition(const Function& body);

// Those that the variant can have, the quickest at these sizes first.
std::vector<Schedule> schedules_after_prologue(const Function& body, const CudaOptions& options,
                                               const SizeBindings& sizes);

// Writes what it needs to the kernel's preamble.
ProductKernel::Call call_with_prologue(CudaKernel& cuda);

}  // namespace graphc
