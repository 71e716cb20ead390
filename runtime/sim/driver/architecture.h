// What differs between the GPUs and drivers that the simulator can stand for.
#pragma once

#include "core/target/cuda_release.h"
#include "core/target/target.h"

namespace graphc::sim {

// The one that GRAPHC_SIM_ARCH names. Throws Failure if it names none.
Target chosen_architecture();
// Likewise for GRAPHC_SIM_DRIVER.
CudaRelease chosen_release();

}  // namespace graphc::sim
