// Hands the blocks of a launch to host threads, and decides the order in which they meet. Blocks
// run in parallel, but only the one whose turn it is may make a strong access to global memory. The
// turn goes from each block to the next when that ends, or when it spins and so may be waiting for
// a later one. What a launch without races does is therefore the same on any number of threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>

namespace graphc::sim {

class BlockQueue {
 public:
  // Thrown at a block that waits, if a fault elsewhere means that it need not go on.
  struct Abandoned {};

  // A block that spins keeps its host thread. `on_spin` is told how many do, to add threads.
  BlockQueue(uint64_t blocks, std::function<void(size_t)> on_spin)
      : blocks_(blocks), first_faulty_(blocks), on_spin_(std::move(on_spin)) {}

  std::optional<uint64_t> next();
  // Each block that has started ends with this, whatever became of it.
  void finish(uint64_t block);
  void fail(uint64_t block);
  bool is_wanted(uint64_t block) const {
    return block < first_faulty_.load(std::memory_order_relaxed);
  }

  // These wait for the block's turn, and return how often it has gone round by then.
  uint64_t take_turn(uint64_t block);
  uint64_t pass_turn(uint64_t block);

 private:
  uint64_t await_turn(std::unique_lock<std::mutex>& lock, uint64_t block);
  void move_turn();

  const uint64_t blocks_;
  std::atomic<uint64_t> next_ = 0;
  std::atomic<uint64_t> first_faulty_;
  std::function<void(size_t)> on_spin_;

  std::mutex mutex_;
  uint64_t turn_ = 0;
  uint64_t lap_ = 0;
  uint64_t first_without_turn_ = 1;  // no block from here on has had one
  std::set<uint64_t> finished_early_;
  std::set<uint64_t> spinning_;
  std::map<uint64_t, std::condition_variable> waiting_;
};

}  // namespace graphc::sim
