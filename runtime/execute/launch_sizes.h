// Works out one launch of a kernel from the values of the model's symbols.
#pragma once

#include "core/artifact/manifest.h"
#include "runtime/execute/stage.h"

namespace graphc {

// Fills in the variant, the blocks and, if there are blocks, the sizes. Throws InputError for a
// size that the kernel cannot take.
void size_launch(const manifest::Kernel& kernel, const SizeBindings& bindings, Operation& launch);

}  // namespace graphc
