// Which GPU architectures a compile builds cubins for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/target/cuda_release.h"
#include "core/target/target.h"

namespace graphc {

// Checks `requested` against the capabilities that the compiler supports. If it is empty, gives the
// local GPUs' architectures, else the defaults. The least demanding comes first.
std::vector<Target> choose_architectures(std::vector<std::string> requested,
                                         const std::vector<int>& supported);

// Of this machine's driver, if it has one.
std::optional<CudaRelease> local_driver_release();

}  // namespace graphc
