// ONNX asks for nodes in dependency order, but graph editors write them in any order.
#pragma once

#include "ir/import/onnx/model.h"

namespace graphc::onnx {

// Moves a node only if it has to. Subgraphs are sorted too. Throws InputError for a cycle, or for a
// value that two nodes produce. Returns the names that the graph reads from an enclosing one.
Names sort_nodes(Graph& graph);

}  // namespace graphc::onnx
