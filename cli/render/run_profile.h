// What `graphc run --profile` shows of a run's launches.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/model/model.h"
#include "runtime/session/run_stats.h"

namespace graphc::cli {

// The launches of one variant of a kernel.
struct LaunchTotal : LaunchProfile {
  int64_t launches = 0;
};

// The costliest first.
std::vector<LaunchTotal> totals_by_cost(std::span<const LaunchProfile> launches);

std::string profile_table(const Model& model, std::span<const LaunchProfile> launches);

}  // namespace graphc::cli
