// Spreads the blocks of a launch over host threads. Blocks start in order, and the fault that is
// reported is that of the lowest block, so neither depends on the number of threads. Then it looks
// for races in global memory.
#pragma once

#include <memory>
#include <vector>

#include "runtime/sim/machine/launch.h"
#include "runtime/sim/sim_api.h"

namespace graphc::sim {

class BlockRunner;

class GridRunner {
 public:
  GridRunner();
  ~GridRunner();

  // 0 means one for each core.
  void set_threads(int threads) { threads_ = threads; }
  // Adds to the counters, or throws Failure and leaves them alone.
  void run(const Launch& launch, GraphcSimCounters& counters);

 private:
  size_t thread_count(const Launch& launch) const;

  int threads_ = 0;
  std::vector<std::unique_ptr<BlockRunner>> runners_;
};

}  // namespace graphc::sim
