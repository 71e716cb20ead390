// Stores each matmul's weight in the layout that its kernel reads fastest, as packing.h states it.
// The matmul then takes an `unpack` of it, so the graph means what it did. A plain weight for which
// a GPU states nothing becomes a view of [columns, depth], in which each column is one stream.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef pack_weights(const Function& function);

}  // namespace graphc
