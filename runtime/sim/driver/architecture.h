// What differs between the GPUs and drivers that the simulator can stand for.
#pragma once

#include <cstdint>

#include "core/target/cuda_release.h"

namespace graphc::sim {

struct Architecture {
  int capability;
  uint32_t multiprocessors;
  uint32_t max_shared_bytes;  // of a block
  uint32_t l2_bytes;
};

constexpr Architecture kA100{80, 108, 163 << 10, 40 << 20};
constexpr Architecture kH100{90, 132, 227 << 10, 50 << 20};

// The one that GRAPHC_SIM_ARCH names. Throws Failure if it names none.
Architecture chosen_architecture();
// Likewise for GRAPHC_SIM_DRIVER.
CudaRelease chosen_release();

}  // namespace graphc::sim
