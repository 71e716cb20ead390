// Shortens the way from one quantized layer to the next. Where a tensor is quantized as it was
// dequantized, whatever only moves or compares its elements, such as pooling, does so on the
// levels. After a product of levels, the next scale joins the product's own, and an activation that
// clamps no tighter than the levels do is dropped.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef shorten_requantization(const Function& function);

}  // namespace graphc
