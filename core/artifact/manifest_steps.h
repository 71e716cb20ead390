// Walking a manifest's steps without caring which kind each is.
#pragma once

#include <vector>

#include "core/artifact/manifest.h"

namespace graphc::manifest {

struct NestedStep {
  const Step* step;
  int depth;  // how many branches and loops enclose it
};

// Those inside branches and loops too, outer ones first. Calls are not followed.
std::vector<NestedStep> all_steps(const Steps& steps);

// The buffers that the step itself names.
std::vector<int> buffers_of(const Step& step);

}  // namespace graphc::manifest
