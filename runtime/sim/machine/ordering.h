// What happens before what, as the threads of one block see it. Barriers of whole warps are common,
// and cost a few plain numbers. What only some lanes have heard, or what comes from other blocks,
// is kept as Knowledge.
#pragma once

#include <functional>
#include <vector>

#include "runtime/sim/machine/knowledge.h"

namespace graphc::sim {

class Ordering {
 public:
  // For each warp, the time before which all that it did is known.
  using Clock = std::array<Time, kLanes>;

  // What a barrier passes from warp to warp.
  struct Handover {
    Clock warps{};
    Knowledge heard;
  };

  // `before_change` is called before some threads, and not all, learn of others' accesses.
  explicit Ordering(std::function<void()> before_change)
      : before_change_(std::move(before_change)) {}

  // Time runs on across blocks and launches, which makes old history harmless without clearing it.
  // Returns whether it has had to start again.
  bool rewind_if_late();
  void start_block(uint64_t block);

  uint64_t block() const { return block_; }
  Time now() const { return now_; }
  // All that has been done so far lies before the time returned.
  Time tick() { return ++now_; }

  void synchronize_block();
  void synchronize_warps(Mask warps);
  void synchronize_lanes(int warp, Mask lanes);
  // The two halves of an mbarrier. Any lane acts for its whole warp.
  void release(int warp, Handover& handover);
  void acquire(int warp, const Handover& handover);
  // All that the thread has done or knows of, and the way that another thread comes to know it.
  Knowledge publish(int thread);
  void learn(int thread, const Knowledge& knowledge);

  // Whether what `earlier` did at `time` comes before what `warp` or `thread` does now.
  bool is_warp_ordered(int earlier, Time time, int warp) const {
    return time < block_barrier_ || time < warp_clocks_[warp][earlier];
  }
  bool is_ordered(int earlier, Time time, int thread) const {
    return earlier == thread || is_warp_ordered(earlier / kLanes, time, thread / kLanes) ||
           heard_[thread].covers(block_, earlier, time);
  }
  Clock clock_of(int warp) const;

  // Those of `lanes` that know the same as the first, and what that is. A thread's own accesses
  // are left out.
  Mask lanes_alike(int warp, Mask lanes) const;
  Knowledge known_to(int thread);

 private:
  const Knowledge& known_to_warp(int warp);
  Knowledge heard_by(int warp, Mask lanes) const;
  void tell(int warp, Mask lanes, const Knowledge& knowledge);

  std::function<void()> before_change_;
  uint64_t block_ = 0;
  Time now_ = 1;
  Time block_barrier_ = 1;
  std::array<Clock, kLanes> warp_clocks_{};

  Knowledge heard_by_all_;
  std::vector<Knowledge> heard_ = std::vector<Knowledge>(kLanes * kLanes);  // by each thread
  Mask warps_that_heard_ = 0;

  // The numbers above as Knowledge, made when they are asked for.
  Time barrier_in_heard_by_all_ = 1;
  std::array<Knowledge, kLanes> warp_views_;
  Mask fresh_views_ = 0;
};

}  // namespace graphc::sim
