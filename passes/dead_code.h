// Removes nodes that no result and no check needs. A tensor that is used only for its size goes
// too, because sizes are expressions of the inputs' symbols.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef remove_dead_code(const Function& function);

}  // namespace graphc
