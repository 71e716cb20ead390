// --carry: makes one state of each output and the input that it is fed back to.
//
// A cache that is appended or written to is stored in place, in a buffer with a capacity if it
// grows. So is one that the branches of an `if` continue, start anew or leave alone, as those of a
// merged decoder do. Any other state is replaced whole by each run.
#pragma once

#include "passes/generation/carried_pairs.h"

namespace graphc {

void carry_states(Module& module, const std::vector<CarriedPair>& pairs);

}  // namespace graphc
