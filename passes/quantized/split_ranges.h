// Dynamic quantization needs the smallest and the largest element of a whole tensor. As written,
// those are two reductions with one row each, which one thread or block would take in turn. This
// finds both for each of many rows at once, in the order that the tensor lies in, where the kernel
// that makes it can often do so too. A second, small step combines the rows.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef split_ranges(const Function& function);

}  // namespace graphc
