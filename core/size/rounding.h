// Sizes that a model rounds to a multiple by adding or subtracting a remainder.
#pragma once

#include "core/size/size.h"

namespace graphc {

// Writes remainders as quotients wherever that leaves fewer terms: n + (4 - n%4)%4 becomes
// 4*((n + 3)//4), which windows of 4 provably divide, and taking the padding off again gives n.
Size cancel_remainders(Size size);

}  // namespace graphc
