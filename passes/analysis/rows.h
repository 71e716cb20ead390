// How reductions and broadcasts line up with the rows of a tensor.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace graphc {

// The number of elements that each result of a reduction combines.
Size reduced_width(const Node& reduce);

// The width, if the node is a view that repeats each element along a row.
std::optional<Size> row_broadcast_width(const Node& view);

// 0 if the node is a view of a matmul's even columns, and 1 if of its odd ones.
std::optional<int> half_of_pairs(const Node& view);

}  // namespace graphc
