// Finds two accesses to a byte of shared memory, by different threads and with at least one
// write, that no barrier orders. Following every byte is slow, so accesses that SharedMemory's
// filter has cleared are only logged; the log is replayed if a doubtful access comes before the
// next block barrier, and is otherwise thrown away.
#pragma once

#include <optional>
#include <vector>

#include "runtime/sim/machine/lanes.h"

namespace graphc::sim {

// One warp-level request to shared memory. Idle lanes repeat the offset of an active one.
struct SharedAccess {
  uint32_t offsets[kLanes];
  Mask lanes;
  uint8_t size;
  uint8_t warp;
  bool writes;
  bool atomic;  // volatile accesses too: they may meet one another
};

class RaceDetector {
 public:
  // Time counts barriers.
  using Time = uint32_t;
  // For each warp, the time before which all that it did is known.
  using Clock = std::array<Time, kLanes>;

  struct Conflict {
    int thread;
    bool wrote;
  };

  void configure(uint32_t bytes);

  void log(const SharedAccess& access) {
    if (log_.size() == kMaxLogged) replay_log();
    log_.emplace_back(access, now_);
  }

  // Checks and records one lane's access. A write that leaves the bytes as they are does not
  // conflict with the write before it.
  std::optional<Conflict> check(const SharedAccess& access, int lane, bool same_value);
  // Records nothing.
  std::optional<Conflict> find_conflict(const SharedAccess& access, int lane, bool same_value);

  void synchronize_block();
  void synchronize_warps(Mask warps);
  void synchronize_lanes(int warp, Mask lanes);
  // The two halves of an mbarrier. Any lane acts for its whole warp.
  void release(int warp, Clock& clock);
  void acquire(int warp, const Clock& clock);

  Time now() const { return now_; }
  // Whether what `earlier` did at `time` comes before what `warp` does now.
  bool is_warp_ordered(int earlier, Time time, int warp) const {
    return time < block_barrier_ || time < warp_clocks_[warp][earlier];
  }

 private:
  static constexpr size_t kMaxLogged = 1 << 14;

  // clocks[a][b]: what b did before this time is ordered before what a does now.
  using Clocks = std::array<Clock, kLanes>;

  struct Stamp {
    Time time = 0;
    uint16_t thread = 0;
    bool atomic = false;
  };
  struct History {
    Stamp write;
    Stamp read;
    Stamp other_read;  // one that is not ordered before `read`
  };
  struct Logged {
    Logged(const SharedAccess& access, Time time) : access(access), time(time) {}
    SharedAccess access;
    Time time;
  };

  bool is_ordered(const Stamp& earlier, int thread) const;
  void record(const SharedAccess& access, int lane, Time time);
  void replay_log();
  void join(Clocks& clocks, Mask members);

  std::vector<Logged> log_;
  std::vector<History> history_;
  uint32_t bytes_ = 0;
  Time now_ = 1;
  Time block_barrier_ = 1;
  Clocks warp_clocks_{};
  std::vector<Clocks> lane_clocks_ = std::vector<Clocks>(kLanes);
};

}  // namespace graphc::sim
