// The processors that host kernels are built for. They are a few named levels rather than
// -march=native, so that the manifest can say what a processor needs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace graphc {

struct CpuTarget {
  std::string name;
  int lanes = 4;                      // floats in a vector
  std::vector<std::string> features;  // as the compiler's -m options name them
};

// Those of this machine's architecture, the least demanding first.
const std::vector<CpuTarget>& cpu_targets();

// "native" is the best one that this machine can run. An unknown name is an InputError.
const CpuTarget& cpu_target(std::string_view name);

}  // namespace graphc
