// Finds two accesses to a byte of global memory, by different threads of a launch and with at least
// one write, of which neither happens before the other. Most bytes are written once and not read,
// or only read, and a bitmap shows that. Only the pages with any other byte get a closer look.
#pragma once

#include <optional>
#include <span>

#include "runtime/sim/failure.h"
#include "runtime/sim/machine/global_log.h"

namespace graphc::sim {

struct GlobalRace {
  Failure failure;
  bool is_between_blocks;
};

// Looks at the blocks up to `last_block`.
std::optional<GlobalRace> find_global_race(const Launch& launch,
                                           std::span<const GlobalLog* const> logs,
                                           uint64_t last_block);

}  // namespace graphc::sim
