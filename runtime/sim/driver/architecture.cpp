#include "runtime/sim/driver/architecture.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "runtime/sim/failure.h"

namespace graphc::sim {

Target chosen_architecture() {
  const char* const given = std::getenv("GRAPHC_SIM_ARCH");
  const std::string_view name = given != nullptr ? given : "";
  std::string names;
  for (const Target& target : gpu_targets()) {
    if (target.reach != Target::Reach::kGeneration) continue;
    if (name.empty() || name == target.name) return target;
    names += (names.empty() ? "" : ", ") + target.name;
  }
  throw Failure(CUDA_ERROR_NO_DEVICE, "GRAPHC_SIM_ARCH is '{}', and must be one of {}", name,
                names);
}

int chosen_device_count() {
  const char* const given = std::getenv("GRAPHC_SIM_DEVICES");
  if (given == nullptr || *given == '\0') return 1;
  const int count = *given - '0';
  if (count >= 1 && count <= kMostDevices && given[1] == '\0') return count;
  throw Failure(CUDA_ERROR_NO_DEVICE, "GRAPHC_SIM_DEVICES is '{}', and must be from 1 to {}", given,
                kMostDevices);
}

CudaRelease chosen_release() {
  const char* const given = std::getenv("GRAPHC_SIM_DRIVER");
  // New enough for any NVRTC of the release that it was built with.
  if (given == nullptr || *given == '\0') return {std::max(CUDA_VERSION / 1000, 13), 9};
  CudaRelease release;
  if (std::sscanf(given, "%2d.%1d", &release.major, &release.minor) == 2) return release;
  throw Failure(CUDA_ERROR_NO_DEVICE, "GRAPHC_SIM_DRIVER is '{}', and must be like 12.2", given);
}

}  // namespace graphc::sim
