#include "runtime/sim/machine/releases.h"

namespace graphc::sim {

void Releases::start_block() {
  threads_.clear();
  if (!in_shared_memory_.empty()) in_shared_memory_.clear();
}

Releases::Thread& Releases::state_of(int thread) {
  if (thread >= std::ssize(threads_)) threads_.resize(thread + 1);
  return threads_[thread];
}

void Releases::acquire(int thread, const ByScope& observed, Reach reach) {
  ordering_.learn(thread, observed.block);
  if (reach == Reach::kDevice) ordering_.learn(thread, observed.device);
}

void Releases::release(int thread, ByScope& released, Reach reach) {
  released.block = ordering_.publish(thread);
  if (reach == Reach::kDevice) released.device = released.block;
}

void Releases::fence(int thread, const MemoryOrder& order) {
  Thread& state = state_of(thread);
  if (order.acquires) acquire(thread, state.observed, order.reach);
  if (order.releases) release(thread, state.released, order.reach);
}

void Releases::read(const ReleasedAt& memory, uint64_t address, int thread,
                    const MemoryOrder& order) {
  const auto entry = memory.find(address);
  if (entry == memory.end()) return;
  const Released& found = entry->second;
  ByScope seen;
  if (order.reach == Reach::kDevice) seen.device = found.to_device;
  if (const auto own = found.to_block.find(ordering_.block()); own != found.to_block.end()) {
    seen.block = own->second;
  }
  Thread& state = state_of(thread);
  if (seen == state.latest && (state.acquired_latest || !order.acquires)) return;
  state.latest = seen;
  state.acquired_latest = order.acquires;
  if (order.acquires) return acquire(thread, seen, order.reach);
  state.observed.block.join(seen.block);
  state.observed.device.join(seen.device);
}

void Releases::write(ReleasedAt& memory, uint64_t address, int thread, const MemoryOrder& order,
                     bool is_update) {
  const std::pair writer{ordering_.block(), thread};
  if (!is_update) {
    // A thread's release also stands behind its own later writes to the address.
    const auto entry = memory.find(address);
    if (entry != memory.end() && entry->second.releaser != writer) memory.erase(entry);
  }
  ByScope released = state_of(thread).released;
  if (order.releases) release(thread, released, order.reach);
  if (released.block.empty()) return;
  Released& left = memory[address];
  left.to_block[writer.first].join(released.block);
  if (order.reach == Reach::kDevice) left.to_device.join(released.device);
  if (order.releases) left.releaser = writer;
}

}  // namespace graphc::sim
