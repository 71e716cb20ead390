// Writes a chain: its stages as functions, and the table from which templates/chain.h runs them.
#pragma once

#include "codegen/kernel/emitted.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"
#include "core/target/target.h"

namespace graphc {

// Gives the schedule's name. The stages go to `preamble`, and the kernel's own lines to `out`.
std::string print_chain(const Function& body, const Target& cpu, kernel::Signature& signature,
                        kernel::SourceWriter& preamble, kernel::SourceWriter& out,
                        kernel::Emitted& emitted);

}  // namespace graphc
