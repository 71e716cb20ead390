// Stores the 8-bit or 4-bit levels of a quantized weight along its depth, as pack_weights.h does
// with a plain one. They stay as compact as they were, and a kernel loads 16 bytes of them at once.
#pragma once

#include <optional>

#include "ir/rewrite.h"

namespace graphc {

// `weight` is a [depth, columns] value of the rewriter's input. Gives the same value in its output,
// unless that is not dequantized from levels that lie along the columns.
std::optional<Value> with_levels_along_depth(Rewriter& rewriter, Value weight);

}  // namespace graphc
