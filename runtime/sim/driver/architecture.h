// What differs between the GPUs and drivers that the simulator can stand for.
#pragma once

#include "core/target/cuda_release.h"
#include "core/target/target.h"

namespace graphc::sim {

constexpr int kMostDevices = 8;

// The one that GRAPHC_SIM_ARCH names. Throws Failure if it names none.
Target chosen_architecture();
// Likewise for GRAPHC_SIM_DEVICES and GRAPHC_SIM_DRIVER.
int chosen_device_count();
CudaRelease chosen_release();

}  // namespace graphc::sim
