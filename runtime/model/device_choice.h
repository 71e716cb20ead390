// Where a CUDA artifact runs. Nothing falls back to the simulator unless kAuto asks for that.
#pragma once

#include <cstdint>

namespace graphc {

enum class DeviceChoice : uint8_t { kCuda, kSimulator, kAuto };

}  // namespace graphc
