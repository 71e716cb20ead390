// Turns fused functions into the manifest's steps, and gives every value a buffer.
//
// A value is written straight into the output, state or loop variable that it ends up in, whenever
// that buffer's old contents are no longer needed. A scatter or a `place` overwrites its data on
// the same condition, in a called function too.
#pragma once

#include "codegen/program/catalog.h"
#include "core/artifact/manifest.h"

namespace graphc {

// Returns `main` and then the functions that it calls.
std::vector<manifest::Function> lower_to_steps(const Module& module, Catalog& catalog);

}  // namespace graphc
