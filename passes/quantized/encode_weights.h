// States each quantized weight of a float matmul as one `dequantize`, however the model spells it.
// Where a column has one scale and no zero point, the scale goes behind the product instead, which
// then takes the bare levels.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef encode_weights(const Function& function);

}  // namespace graphc
