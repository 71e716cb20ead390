// x[...] and x[...] = value. plain_calls.h says how subscripts are spelled.
#pragma once

#include "ir/import/fx/python/caller.h"

namespace graphc::fx::python {

Object item_of_list(const List& items, const Object& subscript);

// (tensor or list, subscripts...)
Object get_item(Caller& py, const List& arguments);
// (tensor, subscripts..., value). Gives the tensor.
Object set_item(Caller& py, const List& arguments);

}  // namespace graphc::fx::python
