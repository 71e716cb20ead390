// --last: an output [..., positions, features] keeps only its last position. The selection moves up
// past the product that makes the output, so a prompt computes one row of logits.
#pragma once

#include <string>

#include "ir/graph.h"

namespace graphc {

// `output` is a name or a position. Throws InputError.
void keep_last_position(Module& module, const std::string& output);

}  // namespace graphc
