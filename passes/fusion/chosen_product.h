// Recognizes what ops::multiply_chosen builds: every row times every matrix, of which a gather
// keeps one product for each row. Fusion keeps the two in one kernel, which computes no other.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace graphc {

// The nodes between the gather and the product, such as a quantized weight's scale, and last the
// product. Empty if the node is anything else.
std::vector<const Node*> match_chosen_product(const Node& gather);

}  // namespace graphc
