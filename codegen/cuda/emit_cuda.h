// Maps a kernel's form onto blocks and threads, and writes it as CUDA.
#pragma once

#include "codegen/kernel/emitted.h"

namespace graphc {

struct CudaOptions {
  bool tf32 = false;
  bool wide_index = false;  // otherwise only where sizes are known to need it
};

kernel::Emitted emit_cuda(const Function& body, const std::vector<std::string>& source_nodes,
                          const CudaOptions& options);

}  // namespace graphc
