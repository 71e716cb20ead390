// With --time-passes, prints each step's time to stderr as it ends. Otherwise a terminal sees which
// step a long compile has reached.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "cli/render/progress.h"
#include "codegen/compile.h"

namespace graphc::cli {

class StepTimer : public CompileObserver {
 public:
  explicit StepTimer(bool enabled) : enabled_(enabled) {}

  // `step` began when the one before it ended.
  void finished(std::string_view step) override;
  void passed(std::string_view pass, const Module& module, double seconds) override;
  void built(size_t kernels, size_t all) override;

 private:
  void report(std::string_view step, double seconds, const std::string& note);

  bool enabled_;
  ProgressLine progress_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace graphc::cli
