// Conditions, and choices between sizes, as people write them. A Size holds `batch <= 16` as
// arithmetic on min and max, so printing has to find the comparisons again. The notation is
// Python's, and parse_size reads it.
#pragma once

#include <span>
#include <string>

#include "core/size/size.h"

namespace graphc {

// What holds where the size is not 0, such as "1 < n <= 8 or m == 2".
std::string condition_text(Size condition);
// The same for a file, which prints alike after it is read back. A plain size, such as n - 1,
// stays as it is.
std::string stored_condition_text(Size condition);

// The size as it is stored, which parse_size reads back as the same expression. Size::to_string()
// writes "a if n > 1 else b" for a select, which reads back as one of the same value.
std::string arithmetic_text(Size size);
std::string arithmetic_text(std::span<const Size> shape);

}  // namespace graphc
