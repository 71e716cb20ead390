// Prepares the host's 3x3 convolutions for Winograd's algorithm, which makes a tile of 4x4 results
// with a quarter of the multiplications, or one of 2x2 with 4/9 of them.
//
// Such a convolution is not legalized. It gets a third operand: its weights, transformed, as one
// [channels, columns] matrix in panels of 16 columns for each position of an input tile.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef prepare_winograd(const Function& function);

}  // namespace graphc
