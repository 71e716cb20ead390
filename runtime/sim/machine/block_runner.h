// Runs the blocks of a launch, one at a time: each warp up to its barrier, then the next warp.
#pragma once

#include <string>

#include "runtime/sim/failure.h"
#include "runtime/sim/machine/warp_scheduler.h"

namespace graphc::sim {

class BlockRunner {
 public:
  // Buffers are kept from one launch to the next.
  void prepare(const Launch& launch, GridState& grid);

  // Gives up once an earlier block has failed. Throws Failure, naming the thread, or
  // BlockQueue::Abandoned.
  void run(uint64_t block);

  // Since prepare().
  const GraphcSimCounters& counters() const { return state_.counters; }
  GlobalLog& global_log() { return state_.global_log; }

 private:
  void fill_preset(const Preset& preset, const Warp& warp) const;
  uint64_t preset_value(const Preset& preset, int thread) const;
  void pass_turn();
  bool release_barrier(WarpScheduler& first);
  std::string describe_polls() const;

  BlockState state_;
  std::vector<RegisterSlot> registers_;
  std::vector<WarpScheduler> warps_;
  std::vector<Preset> block_presets_;
  Dim3 block_index_{};
};

}  // namespace graphc::sim
