// All that tells the simulator from a real driver, besides the functions of sim_api.h. The tests
// link a library with other answers, which graphc takes for a GPU.
#pragma once

#include <string>

#include "runtime/sim/driver/device.h"

namespace graphc::sim::persona {

const char* device_name();
uint64_t memory_bytes();
// The PTX to run in place of a cubin.
std::string ptx_of_binary(const void* image, const Device& device);
// Between any two events.
float elapsed_milliseconds();

}  // namespace graphc::sim::persona
