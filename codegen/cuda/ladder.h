// Chooses a few schedules for a kernel whose sizes vary, each for a range of one growing size.
#pragma once

#include <functional>
#include <vector>

#include "core/size.h"

namespace graphc {

// Values of the symbols in `sizes`, from their least upwards, with one symbol doubled each time. It
// ends when they are at their most, or after values of which `is_enough` holds. Names play no part.
std::vector<SizeBindings> growing_sizes(std::span<const Size> sizes,
                                        const std::function<bool(const SizeBindings&)>& is_enough);

struct Rung {
  size_t candidate = 0;
  size_t last_sample = 0;  // it starts after the last one of the rung before
};

// `costs[candidate][sample]` is positive, and infinite where a candidate is unfit. Gives at most
// three rungs, with the least geometric mean. Each further one costs compile time, and so is taken
// only if it makes some sample 1.3 times as fast.
std::vector<Rung> choose_ladder(const std::vector<std::vector<double>>& costs);

}  // namespace graphc
