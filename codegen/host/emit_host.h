// Writes a kernel's form as C++ loops for the host.
#pragma once

#include "codegen/host/cpu_target.h"
#include "codegen/kernel/emitted.h"

namespace graphc {

kernel::Emitted emit_host(const Function& body, const std::vector<std::string>& source_nodes,
                          const CpuTarget& cpu);

}  // namespace graphc
