// Decides which operands of narrowed products are stored in 16 bits alone.
//
// One copy saves a launch and its traffic, but then the value's other readers see it rounded. They
// may only if that adds nothing of a new kind to the error of their results:
// - The value is coarse: it was made by narrowed products, or normalized. So it holds no exact,
// large
//   part, as coordinates or a sum of small steps do.
// - Each of those readers has a narrowed product behind it, as a residual sum does.
// - No periodic or stepwise function follows before the next narrowed product or normalization.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace graphc {

// All by node id. `narrowed` marks the products, and `spared` the nodes whose operands and results
// must stay as they are.
std::vector<bool> find_narrow_storage(const Function& function, const std::vector<bool>& narrowed,
                                      const std::vector<bool>& spared);

}  // namespace graphc
