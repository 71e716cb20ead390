#include "cli/render/step_timer.h"

#include <fmt/core.h>

#include <cstdio>

#include "cli/render/table.h"

namespace graphc::cli {

void StepTimer::finished(std::string_view step) {
  progress_.clear();
  report(step, std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(),
         "");
}

void StepTimer::passed(std::string_view pass, const Module& module, double seconds) {
  const std::string nodes = count_of(module.main->nodes().size(), "node");
  report(pass, seconds, "  " + nodes);
  if (!enabled_) progress_.show(fmt::format("optimizing {} ({})", nodes, pass));
}

void StepTimer::built(size_t kernels, size_t all) {
  progress_.show(kernels < all ? fmt::format("building kernels, {} of {}", kernels, all)
                               : "writing the artifact");
}

void StepTimer::report(std::string_view step, double seconds, const std::string& note) {
  if (enabled_) fmt::print(stderr, "{:<24}{:>10.1f} ms{}\n", step, seconds * 1000, note);
  start_ = std::chrono::steady_clock::now();
}

}  // namespace graphc::cli
