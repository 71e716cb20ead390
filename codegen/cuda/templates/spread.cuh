// How threads, and then blocks, share the rows of a reduction or a scan. Totals are combined in an
// order that the sizes alone decide.
#pragma once

#include "graphc/collectives.cuh"
#include "graphc/vector.cuh"

namespace graphc {

// A block that works on `Rows` rows at once. `Run` adjacent threads belong to one row, the next
// ones to the next row, and all that repeats `Depth` times, which is a power of two. So a warp
// reads adjacent memory even if each row lies in short pieces beside those of its neighbours.
template <int Rows, int Run, int Depth>
struct Team {
  static constexpr int kRows = Rows;
  static constexpr int kMembers = Run * Depth;  // of each row

  __device__ static int row() { return threadIdx.x / Run % Rows; }
  __device__ static int member() { return threadIdx.x / (Rows * Run) * Run + threadIdx.x % Run; }

  // Gives each member its row's total. The threads of a row that does not exist may have returned.
  template <auto kCombine, typename T, int N>
  __device__ static Vec<T, N> reduce(Vec<T, N> value) {
    if constexpr (Rows == 1 && Run == 1 && Depth >= 32) {
#pragma unroll
      for (int i = 0; i < N; ++i) value[i] = reduce_across<Depth, kCombine>(value[i]);
    } else {
      constexpr int kLayer = Rows * Run;
      __shared__ T partial[N][kLayer * Depth];
#pragma unroll
      for (int i = 0; i < N; ++i) partial[i][threadIdx.x] = value[i];
      __syncthreads();
#pragma unroll 1
      for (int gap = kLayer * Depth / 2; gap >= kLayer; gap /= 2) {
        if (threadIdx.x < gap) {
#pragma unroll
          for (int i = 0; i < N; ++i) {
            partial[i][threadIdx.x] = value[i] = kCombine(value[i], partial[i][threadIdx.x + gap]);
          }
        }
        __syncthreads();
      }
#pragma unroll
      for (int i = 0; i < N; ++i) {
        value[i] = partial[i][row() * Run];
        for (int j = 1; j < Run; ++j) value[i] = kCombine(value[i], partial[i][row() * Run + j]);
      }
      __syncthreads();  // the next reduction uses the same memory
    }
    return value;
  }

  template <auto kCombine, typename T>
  __device__ static T reduce(T value) {
    return reduce<kCombine>(Vec<T, 1>{value})[0];
  }
};

// Cuts each of a launch's tiles of rows into `parts`, and has a block for each part in each of
// `Phases` phases. A phase may need the totals of those before it. Blocks draw tickets, phase by
// phase, so a block waits only for blocks that have started already, and nothing can deadlock,
// however few fit on the GPU. With one part, one block does every phase of a tile, and the scratch
// memory is left alone.
//
// Each tile has a counter. A phase adds one for each part, and one more when its total is ready.
// The last increment of a launch wraps to 0. A tile's parts and totals take `SlotBytes` each.
template <typename Team, int Phases, int SlotBytes>
class Spread {
 public:
  __device__ Spread(unsigned tiles, unsigned parts, void* scratch)
      : parts_(parts), tile_(blockIdx.x) {
    if (parts == 1) return;
    unsigned* const counters = static_cast<unsigned*>(scratch);
    unsigned ticket = blockIdx.x;
    if constexpr (Phases > 1) {
      __shared__ unsigned drawn;
      if (threadIdx.x == 0) drawn = atomicInc(counters, Phases * tiles * parts - 1);
      __syncthreads();
      ticket = drawn;
      phase_ = ticket / (tiles * parts);
      ticket -= phase_ * tiles * parts;
    }
    tile_ = ticket / parts;
    part_ = ticket - tile_ * parts;
    counter_ = counters + 1 + tile_;
    slots_ = reinterpret_cast<char*>(counters + kCounters) + tile_ * (parts + Phases) * SlotBytes;
    if (phase_ == 0) return;
    if (threadIdx.x == 0) {
      while (*static_cast<volatile unsigned*>(counter_) < phase_ * (parts + 1)) __nanosleep(40);
      __threadfence();
    }
    __syncthreads();
  }

  __device__ unsigned tile() const { return tile_; }
  __device__ unsigned part() const { return part_; }
  __device__ bool works_on(unsigned phase) const { return parts_ == 1 || phase_ == phase; }

  template <typename Index>
  struct Share {
    Index begin;
    Index end;
  };
  // This block's share of a row's columns, or the share of one of its `Pieces` pieces. It starts at
  // a multiple of `Unit`.
  template <int Unit, int Pieces = 1, typename Index>
  __device__ Share<Index> share_of(Index columns, int piece = 0) const {
    const Index pieces = parts_ * Pieces;
    const Index units = (columns + Unit - 1) / Unit;
    const Index least = units / pieces;
    const Index longer = units - least * pieces;
    const Index own = part_ * Pieces + piece;
    const Index begin = (own * least + op::min(own, longer)) * Unit;
    return {op::min(begin, columns), op::min(begin + (least + (own < longer)) * Unit, columns)};
  }

  // Turns a thread's `total` for a phase into its row's. If false, the block is done instead. After
  // the last phase, only the block that finishes last goes on.
  template <auto kCombine, typename T, int N>
  __device__ bool complete(unsigned phase, Vec<T, N>& total, T identity) const {
    const auto slot = [&](unsigned index) -> Vec<T, N>& {
      return reinterpret_cast<Vec<T, N>*>(slots_ + index * SlotBytes)[Team::row()];
    };
    if (phase_ > phase) {
      total = slot(parts_ + phase);
      return true;
    }
    total = Team::template reduce<kCombine>(total);
    if (parts_ == 1) return true;
    if (Team::member() == 0) slot(part_) = total;
    if (!arrives_last()) return false;
    total = splat<N>(identity);
#pragma unroll 2
    for (unsigned part = Team::member(); part < parts_; part += Team::kMembers) {
      const Vec<T, N> other = slot(part);
#pragma unroll
      for (int i = 0; i < N; ++i) total[i] = kCombine(total[i], other[i]);
    }
    total = Team::template reduce<kCombine>(total);
    if (phase == Phases - 1) return true;
    if (Team::member() == 0) slot(parts_ + phase) = total;
    arrives_last();
    return false;
  }

  template <auto kCombine, typename T>
  __device__ bool complete(unsigned phase, T& total, T identity) const {
    Vec<T, 1> vector{total};
    const bool goes_on = complete<kCombine>(phase, vector, identity);
    total = vector[0];
    return goes_on;
  }

  // For a scan, in whose first phase each warp has a piece. Turns a thread's `total` into that of
  // all the row's pieces before its warp's. If false, the block is done instead.
  template <auto kCombine, typename T>
  __device__ bool look_back(T& total, T identity) const {
    constexpr int kWarps = Team::kMembers / 32;
    static_assert(Phases == 2 && Team::kRows == 1 && SlotBytes >= (1 + kWarps) * sizeof(T));
    T* const of_parts = reinterpret_cast<T*>(slots_);
    T* const before_warps = of_parts + parts_ + part_ * kWarps;
    const int warp = threadIdx.x / 32;
    if (phase_ == 1) {
      total = identity;
      for (unsigned part = threadIdx.x; part < part_; part += Team::kMembers) {
        total = kCombine(total, of_parts[part]);
      }
      total = kCombine(Team::template reduce<kCombine>(total), before_warps[warp]);
      return true;
    }
    __shared__ T of_warps[kWarps];
    const T own = reduce_across<32, kCombine>(total);
    if (threadIdx.x % 32 == 0) of_warps[warp] = own;
    __syncthreads();
    total = identity;
    for (int earlier = 0; earlier < warp; ++earlier) total = kCombine(total, of_warps[earlier]);
    if (parts_ == 1) return true;
    if (threadIdx.x % 32 == 0) before_warps[warp] = total;
    if (threadIdx.x == Team::kMembers - 1) of_parts[part_] = kCombine(total, own);
    if (arrives_last()) arrives_last();
    return false;
  }

  // For a last phase that has no total, so that the counter still comes back to 0.
  __device__ void sign_off() const {
    if (parts_ > 1 && threadIdx.x == 0) atomicInc(counter_, last_count());
  }

 private:
  static constexpr unsigned kCounters = 1024;

  __device__ unsigned last_count() const {
    return Phases * (parts_ + 1) - 2;
  }

  // Of this phase's parts. The barriers extend the fences to the block: the first releases what it
  // has stored, and the second acquires what the others have.
  __device__ bool arrives_last() const {
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      __threadfence();
      last = atomicInc(counter_, last_count()) == phase_ * (parts_ + 1) + parts_ - 1;
      __threadfence();
    }
    return __syncthreads_or(last);
  }

  unsigned parts_;
  unsigned tile_;
  unsigned part_ = 0;
  unsigned phase_ = 0;
  unsigned* counter_ = nullptr;
  char* slots_ = nullptr;
};

}  // namespace graphc
