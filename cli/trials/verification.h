// Holds a compiled model against the reference evaluator, and traces a difference to its cause.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands/compile_flags.h"
#include "cli/commands/device_option.h"
#include "cli/commands/input_option.h"
#include "core/tensor/compare.h"

namespace graphc::cli {

struct VerifyOptions {
  CompileFlags compile;
  DeviceOption device;
  InputOption inputs;
  std::optional<double> tolerance;
};

struct CheckedTensor {
  std::string name;
  std::string type;
  double tolerance = 0;
  Comparison comparison;
};

// The first kernel whose result is off. If none is, the first pass after which the outputs are.
struct Divergence {
  std::string kernel;
  std::string pass;
  std::vector<std::string> nodes;  // the kernel's source nodes
  CheckedTensor result;
};

struct Verification {
  std::vector<CheckedTensor> results;  // the outputs, then the next states
  bool matches = true;
  std::optional<Divergence> divergence;
  // At 16 bits: all the entries for --keep-fp32 with which another run matched, if any did.
  std::vector<std::string> keep_fp32;
};

Verification verify_model(const VerifyOptions& options);

}  // namespace graphc::cli
