// Prints the `Problem` struct that the matmul and attention templates take.
#pragma once

#include "codegen/kernel/printer.h"

namespace graphc::kernel {

// Returns the expression that makes one from the kernel's parameters. It must be called after
// everything else that the kernel prints, since the struct holds every parameter.
std::string print_problem(const MatmulForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out);
std::string print_problem(const AttentionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out);

}  // namespace graphc::kernel
