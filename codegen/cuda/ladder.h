// Chooses a few schedules for a kernel whose sizes vary, each for a range of one growing size.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "core/size/size.h"

namespace graphc {

// Values of the symbols in `sizes`, from their least upwards, with one symbol doubled each time. It
// ends when they are at their most, or after values of which `is_enough` holds. Names play no part.
std::vector<SizeBindings> growing_sizes(std::span<const Size> sizes,
                                        const std::function<bool(const SizeBindings&)>& is_enough);

struct Rung {
  size_t candidate = 0;
  size_t last_sample = 0;  // it starts after the last one of the rung before
};

struct Ladder {
  std::vector<Rung> rungs;
  // The most that it speeds up any sample over the ladder before it, or that one's gain if less.
  double gain = std::numeric_limits<double>::infinity();
};

// Each further rung costs compile time, and so needs at least this gain.
inline constexpr double kLeastGain = 1.3;

// `costs[candidate][sample]` is positive, and infinite where a candidate is unfit. Gives the
// ladders of at most one, two and three rungs that have the least geometric mean.
std::vector<Ladder> best_ladders(const std::vector<std::vector<double>>& costs);

}  // namespace graphc
