// Kernels that sort rows.
#pragma once

#include "codegen/cuda/cuda_kernel.h"

namespace graphc {

void emit_sort(CudaKernel& cuda);

}  // namespace graphc
