// Prints the `Problem` struct that the matmul and convolution templates take.
#pragma once

#include "codegen/kernel/printer.h"
#include "codegen/kernel/product_forms.h"

namespace graphc::kernel {

struct StructExtras {
  bool restricts = false;  // its pointers
  std::string_view members;
};

// A struct that holds the kernel's parameters. Returns the expression that makes one.
std::string print_struct(std::string_view name, const Signature& signature,
                         const SourceWriter& constants, const SourceWriter& functions,
                         SourceWriter& file, const StructExtras& extras = {});

// Returns the expression that makes one from the kernel's parameters.
std::string print_problem(const MatmulForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out);
std::string print_problem(const ConvolutionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out);

}  // namespace graphc::kernel
