// ptxas may fuse a float mul into an add or sub that reads it, unless one of the two names its
// rounding. The simulator rounds both, so on such PTX a GPU's results can differ from its own.
#pragma once

#include <optional>

#include "runtime/sim/ptx/draft.h"

namespace graphc::sim {

struct Contraction {
  int product_line;
  int sum_line;
};

// The first such sum. The product may come through any number of moves and negations.
std::optional<Contraction> find_contraction(const std::vector<DraftInstruction>& code);

}  // namespace graphc::sim
