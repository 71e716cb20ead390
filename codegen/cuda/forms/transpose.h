// Maps that read along one axis and write along another. A block turns a tile in shared memory.
#pragma once

#include "codegen/cuda/cuda_kernel.h"

namespace graphc {

// False, with nothing written, if the map is not of that kind.
bool emit_transpose(CudaKernel& cuda);

}  // namespace graphc
