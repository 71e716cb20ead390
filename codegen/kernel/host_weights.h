// How a generated Problem tells the host's templates of a packed weight (see their encoding.h).
#pragma once

#include "codegen/kernel/product_forms.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc::kernel {

// Whether the right operand lies in the host's panels.
bool has_host_weights(const MatmulForm& form);

// Whether it was packed for the template that rounds the left one to 8 bits.
bool rounds_activations(const MatmulForm& form);

void print_host_weights(const MatmulForm& form, Signature& signature, SourceWriter& constants,
                        SourceWriter& functions);

}  // namespace graphc::kernel
