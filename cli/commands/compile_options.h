// The options that say which model to compile and how. compile, inspect and verify share them.
#pragma once

#include <string>
#include <vector>

#include "cli/commands/command.h"
#include "cli/render/step_timer.h"
#include "codegen/program/generate.h"
#include "ir/import/import.h"
#include "passes/pipeline.h"

namespace graphc::cli {

struct CompileOptions {
  void declare(Options& options, const std::string& model_help);

  ImportOptions for_import() const;
  PassOptions for_passes() const;
  GenerateOptions for_generate() const;
  BuildOptions for_build() const;

  bool operator==(const CompileOptions&) const = default;

  std::vector<std::string> models;
  std::string target = "cuda";
  std::vector<std::string> architectures;
  std::string cpu = "native";
  std::string precision = "fp32";
  std::vector<std::string> keep_fp32;
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::vector<std::string> host_ops;
  std::vector<std::string> plugins;
  std::vector<std::string> disabled;
  std::vector<std::string> weights;
  std::vector<std::string> links;
  bool wide_index = false;
  bool no_cache = false;
  bool time_passes = false;
};

// Runs the passes on `module` and generates code. It builds and writes nothing.
Artifact generate_artifact(Module module, const CompileOptions& options, StepTimer& timer);

}  // namespace graphc::cli
