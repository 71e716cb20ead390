// A weight that is worked out before a loop or a branch reaches it as an operand, which no pass can
// fold or pack. Once it is a constant, this moves it into the bodies that read it.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef enclose_weights(const Function& function);

}  // namespace graphc
