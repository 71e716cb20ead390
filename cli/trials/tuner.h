// Finds the fastest schedule of each kernel on this GPU, and records it in the artifact.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/commands/device_option.h"
#include "cli/commands/input_option.h"
#include "runtime/session/trials.h"

namespace graphc::cli {

struct TuneOptions {
  std::string folder;
  InputOption inputs;
  DeviceOption device;
  int candidates = 12;  // schedules for each kernel, besides its own and cuBLASLt
};

struct TunedKernel {
  std::string name;
  Site site;
  std::vector<Trial> trials;  // its own first
  size_t winner = 0;
};

struct Tuning {
  std::string gpu;
  bool simulated = false;
  std::vector<TunedKernel> kernels;
  std::filesystem::path folder;  // where the winners are
};

Tuning tune_artifact(const TuneOptions& options);

}  // namespace graphc::cli
