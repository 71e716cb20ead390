// How reductions and broadcasts line up with the rows of a tensor.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace graphc {

// The number of elements that each result of a reduction combines.
Size reduced_width(const Node& reduce);

// The width, if the node is a view that repeats each element along a row.
std::optional<Size> row_broadcast_width(const Node& view);

// Whether the node is a view of every second or every fourth column of a matmul.
bool is_gate(const Node& view);

}  // namespace graphc
