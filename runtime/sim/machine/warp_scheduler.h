// Runs the lanes of one warp. Lanes that diverge form groups; the group that is furthest behind
// runs, and groups merge where they meet. That alone would not reconverge a warp, since cold
// blocks lie after their join, so lanes also wait at each collective instruction for its members.
#pragma once

#include <vector>

#include "runtime/sim/machine/warp.h"

namespace graphc::sim {

class WarpScheduler {
 public:
  enum class Status : uint8_t { kRunnable, kAtBarrier, kDone };

  void start(Mask lanes);

  // Runs until the warp ends, reaches a block barrier, polls in vain, or has looped for so long
  // that it may be waiting for another warp. Throws LaneFault.
  void run();
  void leave_barrier();

  // Whether all that it can do is to ask again for what it has been denied.
  bool is_polling() const;
  // Makes that poll the instruction(), and returns a lane that waits there.
  int point_at_poll();

  Status status() const { return status_; }
  // The barrier that it waits at, or the instruction that faulted.
  const Instruction& instruction() const { return *instruction_; }
  Warp& warp() { return warp_; }
  const Warp& warp() const { return warp_; }

 private:
  struct Group {
    enum class State : uint8_t { kRunnable, kYielded, kPolling, kWaiting };

    const Instruction* next;
    Mask lanes;
    State state = State::kRunnable;
  };

  void run_group(const Instruction* next, Mask active, const Instruction* merge_point);
  void add_group(const Instruction* next, Mask lanes, Group::State state = Group::State::kRunnable);
  void wake(Group::State state);
  void arrive(const Instruction& collective, Mask lanes);
  Mask members_of(const Instruction& collective, int lane) const;
  void execute_collective(const Instruction& collective, Mask lanes);
  [[noreturn]] void report_deadlock();

  Warp warp_;
  const Instruction* code_ = nullptr;
  const Instruction* instruction_ = nullptr;
  std::vector<Group> groups_;
  Status status_ = Status::kDone;
};

}  // namespace graphc::sim
