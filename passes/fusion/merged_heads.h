// Attention's heads are as a rule transposed and merged. A kernel that reads them does that as it
// goes; where they are the model's output instead, attention itself stores them in that order. So
// does the matmul of a convolution with narrow groups, for any reader.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef place_merged_heads(const FunctionRef& function);

}  // namespace graphc
