// Prepares the host's convolutions of stride 1 for Winograd's algorithm. With 3x3 taps, that makes
// a tile of 4x4 results with a quarter of the multiplications, or one of 2x2 with 4/9 of them. With
// one row of taps, a tile of 1x4 takes half.
//
// Such a convolution is not legalized. It gets a third operand: its weights, transformed, as one
// [depth, columns] matrix in panels of 16 columns for each position of an input tile.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef prepare_winograd(const Function& function);

}  // namespace graphc
