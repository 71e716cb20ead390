// A vector clock over all the threads of a grid: for each, the time before which all that it did is
// known. An entry stands for a thread, a warp or a whole block. Copies share their entries, and a
// join costs only as much as the two clocks differ, so a chain of many blocks stays linear.
#pragma once

#include <memory>

#include "runtime/sim/machine/lanes.h"

namespace graphc::sim {

// Counts a block's barriers and releases. Times of different blocks are unrelated.
using Time = uint32_t;

class Knowledge {
 public:
  struct Node;

  static Knowledge of_thread(uint64_t block, int thread, Time time);
  static Knowledge of_warp(uint64_t block, int warp, Time time);
  static Knowledge of_block(uint64_t block, Time time);

  // Whether what the thread did at `time` is known.
  bool covers(uint64_t block, int thread, Time time) const;
  void join(const Knowledge& other);

  bool empty() const { return root_ == nullptr; }
  // True for copies of one another, and for a join that added nothing.
  bool operator==(const Knowledge&) const = default;

 private:
  static Knowledge of(uint64_t key, Time time);
  Time at(uint64_t key) const;

  std::shared_ptr<const Node> root_;
};

}  // namespace graphc::sim
