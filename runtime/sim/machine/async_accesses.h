// The accesses to shared memory that go on behind the threads' backs: copies that report to an
// mbarrier, and the reads of wgmma. The simulator performs each at once. It counts as under way for
// a warp until that warp has seen it end, or is ordered after one that has, so what is reported
// does not depend on timing.
#pragma once

#include <array>
#include <vector>

#include "runtime/sim/machine/ordering.h"

namespace graphc::sim {

// Names a copy, or a warp's group of products, within a block.
using AsyncOperation = uint32_t;

class AsyncAccesses {
 public:
  explicit AsyncAccesses(const Ordering& ordering) : ordering_(ordering) {}

  void start_block(size_t chunks);
  bool is_unused() const { return operations_.empty(); }

  AsyncOperation start_operation();
  void see_end(AsyncOperation operation, int warp);
  // Whether the warp saw it end before `time`, or any warp before its time on the clock.
  bool had_seen_end(AsyncOperation operation, int warp, Time time) const {
    return has_lane(operations_[operation].seen_by, warp) &&
           operations_[operation].seen_at[warp] < time;
  }
  bool had_ended(AsyncOperation operation, const Ordering::Clock& clock) const;

  // `bits` are bytes of the chunk.
  void note_write(uint32_t chunk, uint16_t bits, AsyncOperation operation);
  void note_read(uint32_t chunk, int warp, AsyncOperation operation) {
    chunks_[chunk].readers |= kLaneBit[warp];
    reads_[warp * chunk_count_ + chunk] = operation;
  }

  bool is_being_written(uint32_t chunk, uint16_t bits, int warp) const {
    return (chunks_[chunk].written & bits) != 0 && !has_ended(chunks_[chunk].write, warp);
  }
  // The warps whose products may still read the chunk, for all that `warp` knows.
  Mask readers(uint32_t chunk, int warp) const;

 private:
  struct Operation {
    Mask seen_by = 0;
    Ordering::Clock seen_at{};
  };
  struct Chunk {
    AsyncOperation write = 0;
    uint16_t written = 0;
    Mask readers = 0;
  };

  bool has_ended(AsyncOperation operation, int warp) const {
    return has_lane(operations_[operation].seen_by, warp) || has_heard_of_end(operation, warp);
  }
  bool has_heard_of_end(AsyncOperation operation, int warp) const;

  const Ordering& ordering_;
  size_t chunk_count_ = 0;
  std::vector<Operation> operations_;
  std::vector<Chunk> chunks_;
  std::vector<AsyncOperation> reads_;  // each warp's latest, of each chunk that names it a reader
};

}  // namespace graphc::sim
