// Writes a kernel's form as C++ loops for the host.
#pragma once

#include "codegen/kernel/emitted.h"
#include "core/target/target.h"

namespace graphc {

kernel::Emitted emit_host(const Function& body, const std::vector<std::string>& source_nodes,
                          const Target& cpu);

// A kernel as a function that can also compute only a band of its lines.
struct HostStage {
  kernel::Emitted emitted;
  int64_t granule = 1;  // a band must start at a multiple of this many lines
};
HostStage emit_host_stage(const Function& body, const Target& cpu);

}  // namespace graphc
