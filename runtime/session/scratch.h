// The memory in which the blocks of one launch meet, as in a split-K matmul. Launches that may run
// at the same time are in different lanes, and each lane has its own.
#pragma once

#include <vector>

#include "runtime/model/model.h"

namespace graphc {

// Needs the context to be current.
class Scratch {
 public:
  explicit Scratch(const Model& model);

  void provide(int lane);
  Address address(int lane) const { return lanes_[lane].address(); }

  // Kernels leave the counters zero, so this has work only after provide() or forget_counters().
  void zero_counters(CUstream stream);
  // A launch that failed may have stopped halfway.
  void forget_counters() { counters_are_zero_ = false; }

 private:
  const Gpu* gpu_;
  int64_t bytes_ = 0;
  std::vector<Memory> lanes_;
  bool counters_are_zero_ = true;
};

}  // namespace graphc
