// The options that say which model to compile and how. compile, inspect and verify share them.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/progress.h"
#include "codegen/generate.h"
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

// With --time-passes, prints each step's time to stderr as it ends. Otherwise a terminal sees which
// step a long compile has reached.
class StepTimer {
 public:
  explicit StepTimer(bool enabled) : enabled_(enabled) {}

  // `step` began when the one before it ended.
  void finished(std::string_view step);
  // Adds to the observer that `options` has.
  void observe(PassOptions& options);
  void observe(BuildOptions& options);

 private:
  void report(std::string_view step, double seconds, const std::string& note);

  bool enabled_;
  ProgressLine progress_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Runs the passes on `module` and generates code. It builds and writes nothing.
Artifact generate_artifact(Module module, const CompileOptions& options, StepTimer& timer);

}  // namespace graphc::cli
