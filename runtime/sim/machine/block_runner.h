// Runs the blocks of a launch, one at a time: each warp up to its barrier, then the next warp.
#pragma once

#include <atomic>
#include <string>

#include "runtime/sim/failure.h"
#include "runtime/sim/machine/warp_scheduler.h"

namespace graphc::sim {

class BlockRunner {
 public:
  // Buffers are kept from one launch to the next.
  void prepare(const Launch& launch);

  // Gives up once `first_faulty` names an earlier block. Throws Failure, naming the thread.
  void run(uint64_t block, const std::atomic<uint64_t>& first_faulty);

  // Since prepare().
  const GraphcSimCounters& counters() const { return state_.counters; }

 private:
  void fill_preset(const Preset& preset, const Warp& warp) const;
  uint64_t preset_value(const Preset& preset, int thread) const;
  bool release_barrier(WarpScheduler& first);
  std::string describe_polls() const;
  Failure locate(const LaneFault& fault, WarpScheduler& scheduler) const;

  BlockState state_;
  std::vector<RegisterSlot> registers_;
  std::vector<WarpScheduler> warps_;
  std::vector<Preset> block_presets_;
  Dim3 block_index_{};
};

}  // namespace graphc::sim
