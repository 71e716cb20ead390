// Which nodes only say where a value goes, so that the kernel that computes it can put it there.
#pragma once

#include "ir/graph.h"

namespace graphc {

// A `place`, or a scatter that overwrites and provably hits no element twice, as one does that
// appends to a cache at a length read from data.
bool is_store(const Node& node);

}  // namespace graphc
