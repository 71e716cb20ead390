#include "runtime/sim/driver/architecture.h"

#include <cstdlib>
#include <string_view>

#include "runtime/sim/failure.h"

namespace graphc::sim {

Architecture chosen_architecture() {
  const char* const given = std::getenv("GRAPHC_SIM_ARCH");
  const std::string_view name = given != nullptr ? given : "";
  if (name.empty() || name == "sm_80") return kA100;
  if (name == "sm_90") return kH100;
  throw Failure(CUDA_ERROR_NO_DEVICE, "GRAPHC_SIM_ARCH is '{}', and must be sm_80 or sm_90", name);
}

}  // namespace graphc::sim
