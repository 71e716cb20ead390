// The arithmetic that a kernel stands for, which a profile sets against its time.
#pragma once

#include "ir/graph.h"

namespace graphc {

// Two for each multiply-add of a matmul, and one for each element that any other node computes or
// combines. A tile's padding and index arithmetic are not counted.
Size count_operations(const Function& body);

}  // namespace graphc
