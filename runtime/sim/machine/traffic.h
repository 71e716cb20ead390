// Counts the sectors and bank conflicts of memory requests. An instruction tends to repeat one
// pattern of addresses at different places, so each remembers its last pattern and what it cost.
#pragma once

#include "runtime/sim/machine/race_detector.h"
#include "runtime/sim/sim_api.h"

namespace graphc::sim {

class TrafficMeter {
 public:
  // Idle lanes repeat the address of an active one. Returns the distinct bytes requested.
  uint32_t count_global(const uint64_t* addresses, uint32_t size, GraphcSimCounters& counters);
  void count_shared(const SharedAccess& access, GraphcSimCounters& counters);

  void forget() { key_ = 0; }

 private:
  // Whether the request is the last one, moved. `key` holds whatever else its cost depends on.
  template <typename Address>
  bool repeats(const Address* addresses, uint64_t key);

  uint32_t pattern_[kLanes] = {};
  uint64_t key_ = 0;
  uint32_t actual_ = 0;  // sectors or wavefronts
  uint32_t least_ = 0;   // distinct bytes, or wavefronts without conflicts
};

}  // namespace graphc::sim
