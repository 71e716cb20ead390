// The memory that one session writes: its arenas, its states, and the few words through which the
// device reports back.
#pragma once

#include <array>
#include <vector>

#include "core/artifact/memory_plan.h"
#include "runtime/model/memory.h"
#include "runtime/model/model.h"

namespace graphc {

// Needs the context to be current.
class Workspace {
 public:
  explicit Workspace(const Model& model);

  // Every plan of the session shares the two arenas.
  bool holds(const MemoryPlan& plan) const;
  // Moves the arenas that are too small, which makes every address in them stale.
  void grow_for(const MemoryPlan& plan);

  Address arena(Device device) const { return arenas_[static_cast<int>(device)].address(); }
  LatePool& late_pool(Device device) { return late_pools_[static_cast<int>(device)]; }
  int64_t late_block_count() const;
  // Whether a run may overwrite this address.
  bool owns(Address address, Device device) const;

  // The set that this session's recorded runs read.
  const Weights& weights() const { return *weights_; }
  void use_weights(std::shared_ptr<const Weights> weights) { weights_ = std::move(weights); }

  struct State {
    Memory memory;
    Memory next;   // of one that a run replaces
    Memory shown;  // a dense copy of one that has a capacity
    Device device = Device::kHost;
  };
  State& state(int index) { return states_[index]; }
  const State& state(int index) const { return states_[index]; }

  // Host memory for one scalar that is read back.
  Address mailbox() const { return reports_.address(); }
  // A kernel's fault flag. The device writes host memory directly, so checking it takes no copy.
  int* fault_on_host(int kernel) const;
  Address fault_on_device(int kernel) const;

 private:
  const Gpu* gpu_;
  std::shared_ptr<const Weights> weights_;
  std::array<Memory, 2> arenas_;
  std::array<LatePool, 2> late_pools_;
  std::vector<State> states_;
  Memory reports_;  // the mailbox, then the flags
  Address reports_on_device_ = 0;
};

}  // namespace graphc
