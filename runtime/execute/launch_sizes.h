// Works out one launch of a kernel from the values of the model's symbols.
#pragma once

#include "core/artifact/manifest.h"
#include "runtime/execute/leeway.h"
#include "runtime/execute/stage.h"

namespace graphc {

// Fills in the variant, the blocks and, if there are blocks, the sizes. Throws InputError for a
// size that the kernel cannot take.
void size_launch(const manifest::Kernel& kernel, const SizeBindings& bindings, Operation& launch);

// Makes such a launch serve as many later steps as it can, and tells `leeway` which those are.
// `growing` is the manifest's.
void loosen_launch(const manifest::Kernel& kernel, std::span<const Size> growing,
                   const SizeBindings& bindings, Leeway& leeway, Operation& launch);

}  // namespace graphc
