// How threads synchronize through memory. A strong write leaves at its address what the writer has
// released, by the write itself or by a fence before it; updates keep what was there. A strong read
// picks that up, and the reader learns it by acquiring, with the read itself or a fence after it.
// Between blocks, each of these steps needs the device's scope.
#pragma once

#include <map>
#include <unordered_map>

#include "runtime/sim/machine/kernel.h"
#include "runtime/sim/machine/ordering.h"

namespace graphc::sim {

struct Released {
  Knowledge to_device;
  std::map<uint64_t, Knowledge> to_block;
  // The block and thread of the latest write that was itself a release.
  std::pair<uint64_t, int> releaser{0, -1};
};
using ReleasedAt = std::unordered_map<uint64_t, Released>;

// One block's part in that.
class Releases {
 public:
  explicit Releases(Ordering& ordering) : ordering_(ordering) {}

  void start_block();
  ReleasedAt& in_shared_memory() { return in_shared_memory_; }

  void fence(int thread, const MemoryOrder& order);
  void read(const ReleasedAt& memory, uint64_t address, int thread, const MemoryOrder& order);
  void write(ReleasedAt& memory, uint64_t address, int thread, const MemoryOrder& order,
             bool is_update);

 private:
  struct ByScope {
    Knowledge block;
    Knowledge device;

    bool operator==(const ByScope&) const = default;
  };
  struct Thread {
    ByScope released;  // at its latest fences
    ByScope observed;  // and waiting for a fence
    // What its latest read found. A loop that spins finds the same again, and need not join it.
    ByScope latest;
    bool acquired_latest = false;
  };

  Thread& state_of(int thread);
  void acquire(int thread, const ByScope& observed, Reach reach);
  void release(int thread, ByScope& released, Reach reach);

  Ordering& ordering_;
  std::vector<Thread> threads_;
  ReleasedAt in_shared_memory_;
};

}  // namespace graphc::sim
