// With --time-passes, prints each step's time to stderr as it ends. Otherwise a terminal sees which
// step a long compile has reached.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "cli/render/progress.h"
#include "codegen/artifact/artifact.h"
#include "passes/pipeline.h"

namespace graphc::cli {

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

}  // namespace graphc::cli
