// What `graphc run --profile` and `--trace` show of a run's launches.
#pragma once

#include <span>
#include <string>

#include "runtime/model/model.h"
#include "runtime/session/run_stats.h"

namespace graphc::cli {

// These two sum each kernel's launches, and put the costliest kernel first.
std::string profile_table(const Model& model, std::span<const LaunchProfile> launches);
std::string profile_json(const Model& model, std::span<const LaunchProfile> launches);

// The launches end to end, in the Trace Event format that Perfetto and Chrome open.
std::string chrome_trace(const Model& model, std::span<const LaunchProfile> launches);

}  // namespace graphc::cli
