// Finds two accesses to a byte of shared memory, by different threads and with at least one
// write, that nothing orders. Following every byte is slow, so accesses that SharedMemory's
// filter has cleared are only logged; the log is replayed if a doubtful access comes before the
// next block barrier, and is otherwise thrown away.
#pragma once

#include <optional>
#include <vector>

#include "runtime/sim/machine/ordering.h"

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
  struct Conflict {
    int thread;
    bool wrote;
  };

  void configure(uint32_t bytes);

  void log(const SharedAccess& access) {
    if (log_.size() == kMaxLogged) replay_log();
    log_.emplace_back(access, ordering_.now());
  }

  // Checks and records one lane's access. A write that leaves the bytes as they are does not
  // conflict with the write before it.
  std::optional<Conflict> check(const SharedAccess& access, int lane, bool same_value);
  // Records nothing.
  std::optional<Conflict> find_conflict(const SharedAccess& access, int lane, bool same_value);

  void synchronize_block();
  Ordering& ordering() { return ordering_; }

 private:
  static constexpr size_t kMaxLogged = 1 << 14;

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

  bool is_ordered(const Stamp& earlier, int thread) const {
    return ordering_.is_ordered(earlier.thread, earlier.time, thread);
  }
  void record(const SharedAccess& access, int lane, Time time);
  void replay_log();

  std::vector<Logged> log_;
  std::vector<History> history_;
  uint32_t bytes_ = 0;
  // Replaying asks what was ordered at the time, which a barrier among only some would blur.
  Ordering ordering_{[this] { replay_log(); }};
};

}  // namespace graphc::sim
