#include "runtime/sim/machine/async_accesses.h"

namespace graphc::sim {

void AsyncAccesses::start_block(size_t chunks) {
  chunk_count_ = chunks;
  operations_.clear();
}

AsyncOperation AsyncAccesses::start_operation() {
  // Most kernels start none, and pay nothing.
  if (is_unused()) {
    chunks_.assign(chunk_count_, {});
    reads_.resize(chunk_count_ * kLanes);
  }
  operations_.emplace_back();
  return operations_.size() - 1;
}

void AsyncAccesses::see_end(AsyncOperation operation, int warp) {
  Operation& ended = operations_[operation];
  if (has_lane(ended.seen_by, warp)) return;
  ended.seen_by |= kLaneBit[warp];
  ended.seen_at[warp] = ordering_.now();
}

bool AsyncAccesses::had_ended(AsyncOperation operation, const Ordering::Clock& clock) const {
  const Operation& ended = operations_[operation];
  return (ended.seen_by &
          lanes_where([&](int warp) { return ended.seen_at[warp] < clock[warp]; })) != 0;
}

void AsyncAccesses::note_write(uint32_t chunk, uint16_t bits, AsyncOperation operation) {
  Chunk& state = chunks_[chunk];
  state.written = state.write == operation ? state.written | bits : bits;
  state.write = operation;
}

Mask AsyncAccesses::readers(uint32_t chunk, int warp) const {
  Mask reading = 0;
  for_each_lane(chunks_[chunk].readers, [&](int reader) {
    if (!has_ended(reads_[reader * chunk_count_ + chunk], warp)) reading |= kLaneBit[reader];
  });
  return reading;
}

bool AsyncAccesses::has_heard_of_end(AsyncOperation operation, int warp) const {
  const Operation& ended = operations_[operation];
  for (Mask rest = ended.seen_by; rest != 0; rest &= rest - 1) {
    const int witness = first_lane(rest);
    if (ordering_.is_warp_ordered(witness, ended.seen_at[witness], warp)) return true;
  }
  return false;
}

}  // namespace graphc::sim
