// Writes a kernel's form as C++ loops for the host.
#pragma once

#include "codegen/kernel/emitted.h"
#include "core/target/target.h"

namespace graphc {

kernel::Emitted emit_host(const Function& body, const std::vector<std::string>& source_nodes,
                          const Target& cpu);

}  // namespace graphc
