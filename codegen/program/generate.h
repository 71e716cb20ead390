// Turns a fused module into kernel sources, weights and a manifest. It builds nothing.
#pragma once

#include "codegen/artifact/artifact.h"
#include "ir/graph.h"
#include "passes/pipeline.h"

namespace graphc {

struct GenerateOptions {
  Device target = Device::kCuda;
  Precision precision = Precision::kFp32;
  // Kernels whose sizes have no upper bound index in 32 bits, and the runtime refuses sizes that
  // would overflow. This makes them index in 64 bits.
  bool wide_index = false;
  // Names from core/target/target.h.
  std::vector<std::string> cpus;           // a library of host kernels for each; none is native
  std::vector<std::string> architectures;  // that schedules are chosen for
};

Artifact generate(const Module& module, const GenerateOptions& options);

}  // namespace graphc
