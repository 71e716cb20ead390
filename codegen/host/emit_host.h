// Writes a kernel's form as C++ loops for the host.
#pragma once

#include "codegen/kernel/emitted.h"

namespace graphc {

kernel::Emitted emit_host(const Function& body, const std::vector<std::string>& source_nodes);

}  // namespace graphc
