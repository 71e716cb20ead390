// What one run did. Loading, planning and the upload of weights and states are not counted.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/sim/sim_api.h"

namespace graphc {

// The simulator's counters are for the whole process, so sessions that run at once see each other.
struct SimulatedCounts : GraphcSimCounters {
  // 1 when every fetched sector is used in full.
  double sector_efficiency() const { return ratio(global_ideal_sectors, global_sectors); }
  // 1 when no access to shared memory has a bank conflict.
  double bank_conflict_factor() const { return ratio(shared_wavefronts, shared_ideal_wavefronts); }

  void add_difference(const GraphcSimCounters& after, const GraphcSimCounters& before) {
    using Counters = GraphcSimCounters;
    for (const auto total :
         {&Counters::global_load_bytes, &Counters::global_store_bytes, &Counters::global_sectors,
          &Counters::global_ideal_sectors, &Counters::shared_wavefronts,
          &Counters::shared_ideal_wavefronts, &Counters::tensor_core_flops, &Counters::scalar_flops,
          &Counters::warp_instructions, &Counters::contractible_launches}) {
      this->*total += after.*total - before.*total;
    }
  }

 private:
  static double ratio(uint64_t a, uint64_t b) {
    return b == 0 ? 1 : static_cast<double>(a) / static_cast<double>(b);
  }
};

struct RunStats {
  int64_t kernel_launches = 0;  // on either device, in a graph or not
  int64_t graph_launches = 0;
  int64_t graph_captures = 0;
  int64_t synchronizations = 0;
  int64_t allocations = 0;
  int64_t host_to_device_bytes = 0;
  int64_t device_to_host_bytes = 0;
  int64_t device_to_device_bytes = 0;
  int64_t host_to_host_bytes = 0;
  std::optional<SimulatedCounts> simulated;
};

// One launch, measured by itself.
struct LaunchProfile {
  int kernel = 0;
  int variant = 0;
  int64_t blocks = 0;
  int64_t bytes = 0;                   // of its buffers, whether or not it touches all of each
  int64_t operations = 0;              // that the model asks for, with a multiply-add as two
  std::optional<double> milliseconds;  // never for a simulated kernel
  std::optional<SimulatedCounts> simulated;
};

}  // namespace graphc
