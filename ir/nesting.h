// Functions nest through calls and control flow, and may be shared.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace graphc {

// `root` and every function that it reaches, each once and after all that it calls.
std::vector<const Function*> callees_first(const Function& root);

}  // namespace graphc
