// Reductions over windows that overlap, as depthwise convolutions and pooling are. A thread takes a
// few channels of a small tile of results, and loads each element of their windows once.
#pragma once

#include "codegen/cuda/cuda_kernel.h"

namespace graphc {

// False, with nothing written, if the rows are not of that kind.
bool emit_windows(CudaKernel& cuda);

}  // namespace graphc
