// The conditions on its inputs under which an exported program is right, as checks at run time.
#pragma once

#include "ir/import/fx/inputs.h"

namespace graphc::fx {

// Requires the ranges of derived sizes, such as 2*s0, and the program's guards.
void require_guards(Builder& b, Memory& memory, Symbols& symbols, const Program& program,
                    const Bindings& inputs);

}  // namespace graphc::fx
