// Finds the arithmetic on positions behind attention's masks: lengths, offsets, windows and the
// comparisons of keys with them. Each kernel computes it for itself, however many share it. So it
// takes no launch, and an attention kernel can tell from the formula which keys count.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// By node id. `terms` are what the scores' formulas take in besides the products.
std::vector<bool> find_position_formulas(const Function& function, std::span<const Value> terms);

}  // namespace graphc
