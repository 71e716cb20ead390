#include "runtime/sim/driver/persona.h"

namespace graphc::sim::persona {

const char* device_name() {
  return "graphc simulator";
}

uint64_t memory_bytes() {
  return DeviceMemory::total_bytes();
}

std::string ptx_of_binary(const void* /*image*/, const Device& /*device*/) {
  throw Failure(CUDA_ERROR_NO_BINARY_FOR_GPU, "the simulator runs PTX, not machine code");
}

float elapsed_milliseconds() {
  throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator never reports a time");
}

}  // namespace graphc::sim::persona
