// Takes the host's reductions over whole channels-last images, as in a global pooling or a group
// norm, in two steps: along each line of pixels, and then over the lines. The first reads the image
// once and in order, on any number of threads, and can be a stage of the chain that makes it.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef total_by_lines(const Function& function);

}  // namespace graphc
