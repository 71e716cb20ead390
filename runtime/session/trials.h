// Tries stand-ins in the middle of a real run, on the data that their kernel gets there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/session/session.h"

namespace graphc {

// The launches of one CUDA kernel at one set of sizes.
struct Site {
  int kernel = 0;
  tuning::Sizes sizes;      // those that the kernel depends on
  tuning::Sizes all_sizes;  // at its first launch
  int64_t launches = 0;
};

// Runs once, and lists the sites in the order of their first launches.
std::vector<Site> find_sites(Session& session);

struct Trial {
  std::optional<size_t> choice;  // none for the artifact's own kernel
  std::string schedule;
  // Milliseconds. The simulator has no times, and gives warp instructions.
  double cost = 0;
  std::string rejection;  // empty if its result is right
};

// How to compare a kernel's results.
struct ResultCheck {
  std::vector<DType> dtypes;  // of its last parameters
  double tolerance = 0;
};

// Runs once with the artifact's own kernels. For each site it gives the trial of that kernel and
// then those of its stand-ins, or nothing if it has none.
std::vector<std::vector<Trial>> run_trials(Session& session, const std::vector<Site>& sites,
                                           const std::vector<ResultCheck>& checks);

}  // namespace graphc
