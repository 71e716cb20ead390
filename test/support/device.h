// The device that the C++ tests run artifacts on.
#pragma once

#include <cstdlib>
#include <string_view>

#include "runtime/model/device_choice.h"

namespace graphc::test {

// `./dev gpu-check` sets GRAPHC_TEST_DEVICE=cuda, and leaves out the tests tagged [simulator].
inline DeviceChoice device_under_test() {
  const char* name = std::getenv("GRAPHC_TEST_DEVICE");
  const bool on_gpu = name != nullptr && std::string_view(name) == "cuda";
  return on_gpu ? DeviceChoice::kCuda : DeviceChoice::kSimulator;
}

inline bool on_simulator() {
  return device_under_test() == DeviceChoice::kSimulator;
}

}  // namespace graphc::test
