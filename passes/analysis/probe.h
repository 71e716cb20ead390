// Rewrites that help `graphc verify` find the kernel at which a result goes wrong. They work on a
// module whose kernels are formed but not yet gathered into reused blocks, and change no kernel.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Replaces the outputs by the result of each kernel, branch and loop of `main`, in running order.
void expose_kernel_results(Module& module);

// The same nodes computing in f32 wherever they compute in 16-bit floats, which gives each kernel's
// result without the rounding and the overflows. The parameters keep their types.
FunctionRef widen_to_f32(const FunctionRef& main);

}  // namespace graphc
