// Puts the nodes in an order that depends on the graph's structure alone. Each value is computed
// just before it is needed, and equal layers become equal runs of nodes, so they fuse alike.
// Dead code is left out: what no result and no check needs, such as a tensor used only for its
// size.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef order_nodes(const Function& function);

}  // namespace graphc
