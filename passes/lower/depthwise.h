// Prepares the host's depthwise convolutions, and those of narrow groups, for their template.
//
// Such a convolution is not legalized. It gets a third operand: its weights as f32, in the order
// [height, width, group, channels]. Those that the template does not suit are legalized.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef prepare_depthwise(const Function& function);

}  // namespace graphc
