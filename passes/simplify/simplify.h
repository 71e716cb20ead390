// Algebraic identities that hold for every value, NaN, infinities and signed zeros included, and
// cheaper forms of powers and quotients.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef simplify(const Function& function);

}  // namespace graphc
