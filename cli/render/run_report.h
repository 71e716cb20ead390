// What `graphc run` prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/tensor/compare.h"
#include "runtime/model/model.h"
#include "runtime/session/run_stats.h"

namespace graphc::cli {

struct RunReport {
  RunStats stats;
  std::optional<double> latency_ms;  // never for the simulator
  std::vector<NamedTensor> outputs;
  std::vector<Comparison> comparisons;  // one for each output, or none
  std::optional<std::vector<LaunchProfile>> profile;
};

std::string render_text(const Model& model, const RunReport& report);

}  // namespace graphc::cli
