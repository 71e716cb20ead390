// The mbarrier objects of one block. A phase ends when it lacks no arrivals and no bytes; a warp
// that sees so is ordered after the warps that arrived, and after the copies that reported.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/sim/machine/shared_memory.h"

namespace graphc::sim {

// `thread` counts within the block. Every function that takes one throws LaneFault.
class Mbarriers {
 public:
  explicit Mbarriers(SharedMemory& shared) : shared_(shared) {}

  void start_block() { barriers_.clear(); }

  void initialize(uint32_t address, int thread, uint32_t arrivals);
  void expect_arrival(uint32_t address, int thread);
  void expect_bytes(uint32_t address, int thread, uint32_t bytes);
  void arrive(uint32_t address, int thread, uint32_t count);
  // The copy belongs to the current phase, which then lacks `bytes` fewer.
  void report_copy(uint32_t address, int thread, AsyncOperation copy, uint32_t bytes);
  // Whether the latest phase with this parity has ended.
  bool test(uint32_t address, int thread, uint32_t parity);

  // Stands still while nothing happens that a warp could be waiting for.
  uint64_t changes() const { return changes_; }
  // A clause for each phase that has been tested in vain.
  std::string describe_awaited() const;

 private:
  struct Barrier {
    int64_t arrivals_per_phase = 0;
    int64_t missing_arrivals = 0;
    int64_t missing_bytes = 0;
    uint64_t phase = 0;
    bool is_awaited = false;
    bool last_end_was_seen = true;
    Ordering::Handover arrived;
    Ordering::Handover ended;  // `arrived` when the last phase ended
    std::vector<AsyncOperation> copies;
    size_t ended_copies = 0;
    std::array<size_t, kLanes> seen_copies{};  // by each warp
  };

  Barrier& find(uint32_t address, int thread);
  void update(Barrier& barrier, int thread, int64_t arrivals, int64_t bytes);

  SharedMemory& shared_;
  std::map<uint32_t, Barrier> barriers_;
  uint64_t changes_ = 0;
};

}  // namespace graphc::sim
