// Whether a model's shapes let a server join requests along the first axis, and part the results.
#pragma once

#include "core/artifact/manifest.h"

namespace graphc {

// The sizes that the batch may have. Throws InputError, naming the tensor that stands in the way.
// Inputs that have a default are left out: a default has one shape for every batch.
Range batch_range(const manifest::Manifest& manifest);

}  // namespace graphc
