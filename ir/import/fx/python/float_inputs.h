// Under dynamic=True, Dynamo passes a module's floats, such as a norm's eps, as f64[] inputs, which
// no state dict has.
#pragma once

#include "ir/import/fx/program.h"

namespace graphc::fx::python {

// Gives a default to each such input that needs no value: one that only training reads, and one
// that tracing fixed after all. The latter's value is in the dump, so the nodes get that, and the
// run checks that the input agrees.
void settle_float_inputs(Program& program);

}  // namespace graphc::fx::python
