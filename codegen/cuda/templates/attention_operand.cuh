// How queries, keys and values reach shared memory.
#pragma once

#include "graphc/attention_tile.cuh"
#include "graphc/matmul_pipeline.cuh"

namespace graphc {

// Deals the vectors of Count lines to the block, with neighbouring threads on neighbouring vectors.
// Each of a thread's is a slot.
template <int Threads, typename Lines, int Count, int LineLength, int Width>
struct LineVectors {
  static constexpr unsigned kPerLine = LineLength / Width;
  static constexpr int kSlots = (Count * kPerLine + Threads - 1) / Threads;

  __device__ static bool idle() {
    return Count * kPerLine < Threads && threadIdx.x >= Count * kPerLine;
  }
  __device__ static int line(unsigned slot) { return threadIdx.x / kPerLine + down(slot); }
  __device__ static int position(unsigned slot) {
    return threadIdx.x % kPerLine * Width + along(slot);
  }
  __device__ static unsigned offset(unsigned slot) {
    return advance(Lines::offset(line(0), position(0)), Lines::offset(down(slot), along(slot)));
  }

 private:
  __device__ static unsigned down(unsigned slot) { return slot * Threads / kPerLine; }
  __device__ static unsigned along(unsigned slot) { return slot * Threads % kPerLine * Width; }
};

enum class Role { kQuery, kKey, kValue };

// Gives q, k and v one interface: a line of features for each query or key.
template <typename Tile, typename Problem, Role R>
struct AttentionOperand {
  using Element = typename Problem::Element;
  using Index = typename Problem::Index;
  static constexpr bool kIsQ = R == Role::kQuery;
  static constexpr bool kIsK = R == Role::kKey;
  static constexpr int kLines = kIsQ ? Tile::kRows : Tile::kKeys;
  static constexpr int kDepth = kIsQ || kIsK ? Problem::kDepth : Problem::kValueDepth;
  static constexpr int kLineLength = padded_depth<Element>(kDepth);
  static constexpr int kVector = kIsQ   ? Problem::kQVector
                                 : kIsK ? Problem::kKVector
                                        : Problem::kVVector;
  static constexpr bool kInMemory = kIsQ   ? Problem::kQInMemory
                                    : kIsK ? Problem::kKInMemory
                                           : Problem::kVInMemory;
  using Vector = Vec<Element, kVector>;

  const Problem& problem;
  Index batch;

  __device__ Source<Element> source(Index line, Index d) const {
    if constexpr (kIsQ) {
      return problem.q_source(batch, line, d);
    } else if constexpr (kIsK) {
      return problem.k_source(batch, d, line);
    } else {
      return problem.v_source(batch, line, d);
    }
  }

  __device__ Vector read(Index line, Index d) const {
    if constexpr (kInMemory) {
      const Source<Element> from = source(line, d);
      return from.inside ? load<kVector>(from.address) : Vector{};
    } else if constexpr (kIsQ) {
      return problem.load_q(batch, line, d);
    } else if constexpr (kIsK) {
      return problem.load_k(batch, d, line);
    } else {
      return problem.load_v(batch, line, d);
    }
  }

  // Starts to bring a tile's lines to shared memory, with zeros past the operand's edges. Keys that
  // are not `wanted` are zeros too, so whatever a cache holds past its length spoils nothing.
  template <typename Lines>
  __device__ void copy(Index first_line, unsigned destination, KeyRange<Index> wanted = {}) const {
    using Vectors = LineVectors<Tile::kThreads, Lines, kLines, kLineLength, kVector>;
    if (Vectors::idle()) return;
    const Index extent = kIsQ ? problem.queries() : problem.keys();
    const auto exists = [&](int slot) {
      const Index line = first_line + Vectors::line(slot);
      const bool has_line =
          Problem::kBoundsKeys && !kIsQ ? wanted.contains(line) : in_range<kLines>(line, extent);
      return has_line & in_range<kLineLength>(Vectors::position(slot), kDepth);
    };
    if constexpr (kInMemory && sizeof(Vector) >= 4) {
      // Unrolled slots keep their addresses in registers.
#pragma unroll(Vectors::kSlots <= 4 ? Vectors::kSlots : 2)
      for (int slot = 0; slot < Vectors::kSlots; ++slot) {
        const Source<Element> from =
            source(first_line + Vectors::line(slot), Vectors::position(slot));
        copy_async<sizeof(Vector)>(shared_address(destination) + Vectors::offset(slot),
                                   from.address, exists(slot) & from.inside);
      }
    } else {
      // Past an edge it reads the tile's first vector again: a branch would keep the loads of a
      // round from overlapping.
      constexpr int kRound = Vectors::kSlots < 4 ? Vectors::kSlots : 4;
#pragma unroll 1
      for (int first = 0; first < Vectors::kSlots; first += kRound) {
        Vector held[kRound];
#pragma unroll
        for (int i = 0; i < kRound; ++i) {
          const int slot = first + i;
          held[i] = read(first_line + (exists(slot) ? Vectors::line(slot) : 0),
                         exists(slot) ? Vectors::position(slot) : 0);
        }
#pragma unroll
        for (int i = 0; i < kRound; ++i) {
          store(shared_pointer<Element>(destination + Vectors::offset(first + i)),
                zero_unless(exists(first + i), held[i]));
        }
      }
    }
  }
};

}  // namespace graphc
