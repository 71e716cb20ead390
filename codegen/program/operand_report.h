// What `inspect` says of a product's operands.
#pragma once

#include <string>

#include "ir/graph.h"

namespace graphc {

// Such as "u8 x i8" or "f32 x u4 in blocks of 32", and why, if a quantized product runs in floats.
// Empty for a kernel that has nothing of the kind to say.
std::string describe_operands(const Node& fusion, const Module& module);

}  // namespace graphc
