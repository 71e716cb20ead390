// How several blocks share the steps of one tile, when the tiles alone would leave the GPU idle.
// Each leaves its part in scratch memory. The last to arrive adds up all the parts in a fixed
// order, so the result does not depend on which one that is, and no block ever waits for another.
#pragma once

namespace graphc {

template <typename Index>
struct StepRange {
  Index first;
  Index count;
};

// One block for each tile.
struct Unsplit {
  static constexpr bool kMaySplit = false;

  __device__ unsigned tile() const { return blockIdx.x; }

  template <typename Index>
  __device__ StepRange<Index> share_of(Index steps) const {
    return {0, steps};
  }
};

// `parts` neighbouring blocks for each tile. If that is 1, the scratch memory is left alone.
class Split {
 public:
  static constexpr bool kMaySplit = true;

  __device__ Split(unsigned parts, void* scratch)
      : blocks_(parts), parts_(parts), scratch_(scratch) {}

  // For a tile that turns out to have little work. A block whose part() is beyond must return.
  __device__ void use_at_most(unsigned parts) { parts_ = min(parts_, max(parts, 1u)); }

  __device__ unsigned parts() const { return parts_; }
  __device__ unsigned tile() const { return blockIdx.x / blocks_; }
  __device__ unsigned part() const { return blockIdx.x % blocks_; }

  template <typename Index>
  __device__ StepRange<Index> share_of(Index steps) const {
    const Index own = part();
    const Index least = steps / Index(parts_);
    const Index longer = steps % Index(parts_);
    return {own * least + (own < longer ? own : longer), least + (own < longer)};
  }

  // This tile's `Part`s, one for each block.
  template <typename Part>
  __device__ Part* storage() const {
    return reinterpret_cast<Part*>(static_cast<unsigned*>(scratch_) + kCounters) + tile() * blocks_;
  }

  // The whole block calls this once it has stored its part. If true, it may read every part.
  __device__ bool arrives_last() const {
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      // The barriers extend these fences to the block: the first releases its part, and the second
      // acquires the others. The last increment wraps to 0, ready for the next launch.
      __threadfence();
      last = atomicInc(static_cast<unsigned*>(scratch_) + tile(), parts_ - 1) == parts_ - 1;
      __threadfence();
    }
    return __syncthreads_or(last);
  }

 private:
  static constexpr unsigned kCounters = 1024;

  unsigned blocks_;  // for each tile
  unsigned parts_;
  void* scratch_;
};

}  // namespace graphc
