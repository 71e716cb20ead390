// Prepares the host's depthwise convolutions of images for their template.
//
// Such a convolution is not legalized. It gets a third operand: its weights as f32, in the order
// [height, width, channels]. Those that the template does not suit become direct sums.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef prepare_depthwise(const Function& function);

}  // namespace graphc
