// Attention on tensor cores, for half and bfloat16. The softmax and all sums are in float; weights
// are rounded to the element type. attention_tile.cuh describes the Problem.
#pragma once

#include "graphc/attention_pipeline.cuh"
#include "graphc/matmul_tensor_core.cuh"

namespace graphc {

template <typename Element>
__device__ unsigned pack_pair(float low, float high);

template <>
__device__ inline unsigned pack_pair<half>(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <>
__device__ inline unsigned pack_pair<bfloat16>(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// In each 16 x 8 block of scores or results, a lane has two neighbouring columns of two rows that
// are 8 apart. That is also how mma wants its left operand, so weights never leave their lane.
template <typename Tile, typename Problem>
class TensorCoreProducts {
  using Element = typename Problem::Element;
  using Memory = AttentionMemory<Tile, Problem>;
  using QueryReader = FragmentReader<Element, Tile::kRows, Memory::kKeyLine, true, true>;
  using KeyReader = FragmentReader<Element, Tile::kKeys, Memory::kKeyLine, true, false>;
  using ValueReader = FragmentReader<Element, Memory::kValueLine, Tile::kKeys, false, false>;

 protected:
  // In fragments of 16 x 16.
  static constexpr int kDown = Tile::kWarpRows / 16;
  static constexpr int kAlongKeys = Tile::kWarpKeys / 16;
  static constexpr int kAlongDepth = (Problem::kDepth + 15) / 16;
  static constexpr int kAlongValues = (Problem::kValueDepth + 15) / 16;
  static_assert(sizeof(Element) == 2, "float goes to attention_fma");
  static_assert(kDown >= 1 && kAlongKeys >= 1, "a warp needs at least one fragment of scores");
  static constexpr bool kHoldsQueries = kDown * (kAlongDepth + kAlongValues) <= 16;

 public:
  using QueryLines = typename QueryReader::Layout::Lines;
  using KeyLines = typename KeyReader::Layout::Lines;
  using ValueLines = typename ValueReader::Layout::Lines;
  static constexpr int kRowsTogether = Tile::kWarpRows;
  static constexpr int kLanesPerRow = 4;
  static constexpr int kAdditions = kAlongKeys;
  static constexpr int kRun = 2;
  static constexpr int kRows = 2 * kDown;
  static constexpr int kKeys = 4 * kAlongKeys;
  static constexpr int kColumns = 4 * kAlongValues;

  __device__ static int row(int i) { return Tile::warp_row() + threadIdx.x % 32 / 4 + 8 * i; }
  __device__ static int column(int j) { return threadIdx.x % 4 * 2 + j / 2 * 8 + j % 2; }
  __device__ static int key(int j) { return Tile::warp_key() + column(j); }

  __device__ static void publish_stage() {}

  __device__ void hold_queries() {
    if constexpr (kHoldsQueries) {
#pragma unroll
      for (int d = 0; d < kAlongDepth; ++d) read_queries(d);
    }
  }

  __device__ void multiply_keys(unsigned keys, float (&scores)[kRows][kKeys]) {
#pragma unroll
    for (int d = 0; d < kAlongDepth; ++d) {
      if constexpr (!kHoldsQueries) read_queries(d);
#pragma unroll
      for (int n = 0; n < kAlongKeys; ++n) {
        add_product(queries_[kHoldsQueries ? d : 0], k_.read(keys, 16 * n, 16 * d), scores, n);
      }
    }
  }

  __device__ void multiply_values(unsigned values, const float (&weights)[kRows][kKeys],
                                  float (&results)[kRows][kColumns]) const {
#pragma unroll
    for (int n = 0; n < kAlongKeys; ++n) {
      Fragment packed[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) packed[i] = pack_weights(weights, i, n);
#pragma unroll
      for (int d = 0; d < kAlongValues; ++d) {
        add_product(packed, v_.read(values, 16 * d, 16 * n), results, d);
      }
    }
  }

 protected:
  // Of fragment i down and n along the keys.
  __device__ static Fragment pack_weights(const float (&weights)[kRows][kKeys], int i, int n) {
    Fragment packed;
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      const float* pair = &weights[2 * i + q % 2][4 * n + q / 2 * 2];
      packed.quadrants[q] = pack_pair<Element>(pair[0], pair[1]);
    }
    return packed;
  }

  __device__ void read_queries(int d) {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      queries_[kHoldsQueries ? d : 0][i] = q_.read(Memory::kQueries, 16 * i, 16 * d);
    }
  }

  // Adds to the 16 columns of sums that start at 16 * `across`.
  template <int Width>
  __device__ static void add_product(const Fragment (&a)[kDown], const Fragment& b,
                                     float (&sums)[kRows][Width], int across) {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        float* upper = &sums[2 * i][4 * across + 2 * side];
        float* lower = &sums[2 * i + 1][4 * across + 2 * side];
        float block[4] = {upper[0], upper[1], lower[0], lower[1]};
        mma<Element>(block, a[i], b.quadrants[2 * side], b.quadrants[2 * side + 1]);
        upper[0] = block[0];
        upper[1] = block[1];
        lower[0] = block[2];
        lower[1] = block[3];
      }
    }
  }

  QueryReader q_{Tile::warp_row(), 0};
  KeyReader k_{Tile::warp_key(), 0};
  ValueReader v_{0, Tile::warp_key()};
  Fragment queries_[kHoldsQueries ? kAlongDepth : 1][kDown];
};

template <typename Tile, typename Problem, typename Sharing = Unsplit>
__device__ inline void attention_tensor_core(const Problem& problem, const Sharing& sharing = {}) {
  pipelined_attention<Tile, TensorCoreProducts<Tile, Problem>>(problem, sharing);
}

}  // namespace graphc
