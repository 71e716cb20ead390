// How a generated Problem tells a GPU's templates what its operands' codes are.
#pragma once

#include <optional>

#include "codegen/kernel/product_forms.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc::kernel {

// Of the right operand, if it lies as cuda/templates/matmul/panels.cuh describes. A block is then a
// whole number of fragments, even if it is the only one.
std::optional<OperandEncoding> cuda_encoding(const MatmulForm& form);

// For a form that has a cuda_encoding.
void print_cuda_weights(const MatmulForm& form, Signature& signature, SourceWriter& constants,
                        SourceWriter& functions);

// For a form whose operands have 8 bits.
void print_factors(const MatmulForm& form, SourceWriter& constants);

}  // namespace graphc::kernel
