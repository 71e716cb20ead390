// Stores a matmul's weight transposed if only its depth is a whole number of vectors, as with a
// vocabulary of 50,257 words. The kernel then loads it 16 bytes at a time.
#pragma once

#include "ir/builder.h"

namespace graphc {

FunctionRef pack_weights(const Function& function);

// Like Builder::move_axis, but a constant is stored anew, so that later views do not undo the move.
Value stored_with_axis_moved(Builder& builder, Value weight, int from, int to);

}  // namespace graphc
