#include "runtime/sim/machine/block_queue.h"

namespace graphc::sim {
namespace {

// No further block starts while this many spin, as if they filled the device.
constexpr size_t kMostSpinning = 1024;

}  // namespace

std::optional<uint64_t> BlockQueue::next() {
  const uint64_t block = next_++;
  return is_wanted(block) ? std::optional(block) : std::nullopt;
}

void BlockQueue::finish(uint64_t block) {
  const std::lock_guard lock(mutex_);
  spinning_.erase(block);
  if (block == turn_) {
    move_turn();
  } else if (block >= first_without_turn_) {
    finished_early_.insert(block);
  }
}

void BlockQueue::fail(uint64_t block) {
  const std::lock_guard lock(mutex_);
  if (!is_wanted(block)) return;
  first_faulty_ = block;
  for (auto& [waiter, signal] : waiting_) signal.notify_one();
}

void BlockQueue::move_turn() {
  while (finished_early_.erase(first_without_turn_) != 0) ++first_without_turn_;
  if (const auto later = spinning_.upper_bound(turn_); later != spinning_.end()) {
    turn_ = *later;
  } else if (first_without_turn_ < blocks_ && spinning_.size() < kMostSpinning) {
    turn_ = first_without_turn_++;
  } else if (!spinning_.empty()) {
    turn_ = *spinning_.begin();
    ++lap_;
  }
  if (const auto waiter = waiting_.find(turn_); waiter != waiting_.end()) {
    waiter->second.notify_one();
  }
}

uint64_t BlockQueue::await_turn(std::unique_lock<std::mutex>& lock, uint64_t block) {
  const auto is_hopeless = [&] {
    return !is_wanted(block) || (first_faulty_ < blocks_ && spinning_.contains(block));
  };
  waiting_[block].wait(lock, [&] { return turn_ == block || is_hopeless(); });
  waiting_.erase(block);
  if (is_hopeless()) throw Abandoned{};
  return lap_;
}

uint64_t BlockQueue::take_turn(uint64_t block) {
  std::unique_lock lock(mutex_);
  return await_turn(lock, block);
}

uint64_t BlockQueue::pass_turn(uint64_t block) {
  std::unique_lock lock(mutex_);
  if (spinning_.insert(block).second) on_spin_(spinning_.size());
  move_turn();
  return await_turn(lock, block);
}

}  // namespace graphc::sim
