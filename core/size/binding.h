// Gives symbols their values from the shapes of actual tensors.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/size/size.h"

namespace graphc {

// Throws InputError, calling the value `what`, if it is outside the symbol's range.
void bind_symbol(Size symbol, int64_t value, std::string_view what, SizeBindings& sizes);

// If `size` has exactly one unbound symbol and is linear in it, binds that symbol so as to bring
// `size` to `value`, and returns true. The caller checks that the two then agree, as 2*n and 3
// never do.
bool solve_for_symbol(Size size, int64_t value, SizeBindings& sizes);

}  // namespace graphc
