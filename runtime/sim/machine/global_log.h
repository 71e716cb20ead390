// The accesses that one host thread's blocks make to global memory that the launch may write, each
// with what happened before it. Races are sought in the logs once the launch has ended, so no block
// waits for another's bookkeeping, and the host's timing has no say.
#pragma once

#include <vector>

#include "runtime/sim/machine/launch.h"
#include "runtime/sim/machine/ordering.h"

namespace graphc::sim {

class GlobalLog {
 public:
  // What the lanes of one instruction have in common.
  struct Access {
    Knowledge known;
    Time time;
    uint32_t site;
    uint32_t values;  // where lane 0's bytes of a weak write are, or would be
    uint8_t size;     // for each lane
    uint8_t warp;
    Use use;
  };
  // Neighbouring lanes that touch neighbouring bytes.
  struct Run {
    uint64_t address;
    uint32_t access;
    uint8_t first_lane;
    uint8_t lanes;

    bool operator==(const Run&) const = default;
  };
  // The runs of a block up to where it gave up its turn. By lap and then by block, no access comes
  // before one that happens before it.
  struct Stretch {
    uint64_t lap;
    uint64_t block;
    size_t first_run;
  };

  explicit GlobalLog(Ordering& ordering) : ordering_(ordering) {}

  void start_launch(const Launch& launch);
  void start_block();
  void set_lap(uint64_t lap) { stretches_.back().lap = lap; }
  void start_stretch(uint64_t lap);
  // Gives back the memory of a large log.
  void clear();

  // `region` is one of the launch's.
  bool watches(const Region& region) const { return watched_[&region - launch_->regions.data()]; }
  // `addresses` has 32 entries, and `values` has `size` bytes for each if this is a write.
  void add(Use use, uint32_t site, int warp, Mask lanes, const uint64_t* addresses, uint32_t size,
           const uint8_t* values);
  void add_read(uint32_t site, int thread, uint64_t address, uint32_t size);

  const std::vector<Stretch>& stretches() const { return stretches_; }
  const std::vector<Run>& runs() const { return runs_; }
  const Access& access_of(const Run& run) const { return accesses_[run.access]; }
  const uint8_t* value_of(const Access& access, int lane) const {
    return &values_[static_cast<uint32_t>(access.values + lane * access.size)];
  }

 private:
  size_t bytes() const;
  void add_access(Use use, uint32_t site, int thread, uint32_t size);
  void drop_if_repeated(size_t first_run);

  Ordering& ordering_;
  const Launch* launch_ = nullptr;
  std::vector<uint8_t> watched_;
  size_t limit_ = 0;  // of bytes(), for the current block
  std::vector<Stretch> stretches_;
  std::vector<Access> accesses_;
  std::vector<Run> runs_;
  std::vector<uint8_t> values_;
};

}  // namespace graphc::sim
