// Kernels that reduce rows.
#pragma once

#include "codegen/cuda/cuda_kernel.h"

namespace graphc {

void emit_rows(CudaKernel& cuda);

}  // namespace graphc
