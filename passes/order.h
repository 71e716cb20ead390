// Puts the nodes in an order that depends on the graph's structure alone. Each value is computed
// just before it is needed, and equal layers become equal runs of nodes, so they fuse alike.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef order_nodes(const Function& function);

}  // namespace graphc
