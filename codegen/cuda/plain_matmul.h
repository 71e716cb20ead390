// Recognizes a kernel that is one matmul and at most a bias, which a library could do instead.
#pragma once

#include <optional>
#include <vector>

#include "core/artifact/tuning.h"
#include "ir/graph.h"

namespace graphc {

// `read_operands` are the parameters of `body` that the kernel takes. `sizes` binds every symbol.
std::optional<tuning::PlainMatmul> as_plain_matmul(const Function& body,
                                                   const std::vector<int>& read_operands,
                                                   const SizeBindings& sizes);

}  // namespace graphc
