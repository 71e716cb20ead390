// torch.tensor(...) of numbers and nested lists.
#pragma once

#include "ir/import/fx/python/caller.h"

namespace graphc::fx::python {

// Items may be symbolic numbers, or tensors of one element. Without a `dtype`, they decide it.
Object tensor_of(Caller& py, const Object& data, const Object& dtype);

}  // namespace graphc::fx::python
