// The types that each operator takes and gives, as ir/op.h and ir/attributes.h define them.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Throws InternalError if the node's operands, results, attributes and callees do not fit together.
// It does not look inside the callees.
void check_types(const Node& node);

}  // namespace graphc
