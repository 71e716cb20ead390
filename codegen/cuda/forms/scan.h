// Kernels that give running totals along rows.
#pragma once

#include "codegen/cuda/cuda_kernel.h"

namespace graphc {

void emit_scan(CudaKernel& cuda);

}  // namespace graphc
