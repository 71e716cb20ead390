// Chooses the GPU that the simulator stands for. It must come before the first context.
#pragma once

#include "test/support/environment.h"

namespace graphc::test {

struct SimulatedArchitecture : EnvironmentVariable {
  explicit SimulatedArchitecture(const char* name) : EnvironmentVariable("GRAPHC_SIM_ARCH", name) {}
};

}  // namespace graphc::test
