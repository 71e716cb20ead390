// Which GPU architectures a compile builds cubins for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/target/cuda_release.h"

namespace graphc {

// The kernels use cp.async and mma shapes that came with this one. The PTX is built for it.
inline constexpr int kOldestCapability = 80;
// The PTX is always built, so this asks for no cubin.
inline constexpr const char* kOnlyPtx = "compute_80";

// Checks `requested` against the capabilities that the compiler supports, and sorts it. If it is
// empty, gives the local GPUs' architectures, else sm_80 and sm_90.
std::vector<std::string> choose_architectures(std::vector<std::string> requested,
                                              const std::vector<int>& supported);

// Of this machine's driver, if it has one.
std::optional<CudaRelease> local_driver_release();

}  // namespace graphc
