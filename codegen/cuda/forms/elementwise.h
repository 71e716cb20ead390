// Kernels in which no thread needs another: maps and scatters.
#pragma once

#include "codegen/cuda/cuda_kernel.h"

namespace graphc {

void emit_map(CudaKernel& cuda);
void emit_scatter(CudaKernel& cuda);

}  // namespace graphc
