// For the suites that call the driver themselves. They are linked with the simulator, and
// `./dev gpu-check` loads a GPU's driver ahead of it.
#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <filesystem>
#include <string>

#include "core/support/files.h"
#include "runtime/sim/sim_api.h"
#include "test/support/catch.h"
#include "test/support/device.h"

namespace graphc::test {

inline void succeeds(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  FAIL(name << " " << (on_simulator() ? graphcSimLastError() : ""));
}

// What to build for.
inline std::string device_architecture() {
  if (on_simulator()) return "sm_80";
  int major = 0, minor = 0;
  succeeds(cuInit(0));
  succeeds(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  succeeds(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  return fmt::format("sm_{}{}", major, minor);
}

// A GPU gets the cubin, as from the runtime: its driver may be too old for the PTX.
inline CUmodule load_module(const std::filesystem::path& ptx, const std::filesystem::path& cubin) {
  const SharedBytes image = on_simulator()
                                ? SharedBytes::from_string(std::string(map_file(ptx).text()))
                                : map_file(cubin);
  CUmodule module = nullptr;
  succeeds(cuModuleLoadData(&module, image.bytes.data()));
  return module;
}

}  // namespace graphc::test
