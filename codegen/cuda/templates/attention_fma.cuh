// Attention in full float precision. attention_tile.cuh describes the Problem.
#pragma once

#include "graphc/attention_pipeline.cuh"
#include "graphc/matmul_fma.cuh"

namespace graphc {

// A warp's lanes form a grid of 4 down by 8 across. The 8 lanes of a row take turns along the keys
// for the scores, and along the features for the results; weights pass between them by shuffles.
template <typename Tile, typename Problem>
class FmaProducts {
  static_assert(sizeof(typename Problem::Element) == 4, "16-bit floats go to the tensor cores");
  using Memory = AttentionMemory<Tile, Problem>;
  using Queries = StripReader<Tile::kRows, Memory::kKeyLine, true, Tile::kWarpRows, 4>;
  using Keys = StripReader<Tile::kKeys, Memory::kKeyLine, true, Tile::kWarpKeys, 8>;

 public:
  using KeyLines = typename Keys::Layout::Lines;
  using QueryLines = KeyLines;
  using ValueLines = SwizzledLines<float, Memory::kValueLine, kBankBytes>;  // left in order
  static constexpr int kRowsTogether = Tile::kWarpRows;
  static constexpr int kLanesPerRow = 8;
  static constexpr int kAdditions = Tile::kWarpKeys;
  static constexpr int kRun = Memory::kValueLine < 32 ? Memory::kValueLine / 8 : 4;
  static constexpr int kRows = Queries::kCount;
  static constexpr int kKeys = Keys::kCount;
  static constexpr int kColumns = ((Problem::kValueDepth - 1) / (8 * kRun) + 1) * kRun;

  __device__ static int row(int i) { return Tile::warp_row() + threadIdx.x % 32 / 8 + 4 * i; }
  __device__ static int key(int j) { return Tile::warp_key() + threadIdx.x % 8 + 8 * j; }
  __device__ static int column(int j) { return (threadIdx.x % 8 + j / kRun * 8) * kRun + j % kRun; }

  __device__ static void publish_stage() {}

  // A lane needs whole queries, which would not fit its registers.
  __device__ void hold_queries() {}

  __device__ void multiply_keys(unsigned keys, float (&scores)[kRows][kKeys]) const {
#pragma unroll(kRows* kKeys >= 8 ? 2 : 4)
    for (int d = 0; d < Problem::kDepth; d += 4) {
      float q[4][kRows];
      float k[4][kKeys];
      queries_.read(Memory::kQueries, d, q);
      keys_.read(keys, d, k);
#pragma unroll
      for (int step = 0; step < 4; ++step) add_outer_product(q[step], k[step], scores);
    }
  }

  __device__ void multiply_values(unsigned values, const float (&weights)[kRows][kKeys],
                                  float (&results)[kRows][kColumns]) const {
#pragma unroll(kRows* kKeys* kColumns >= 128 ? 1 : 2)
    for (int owner = 0; owner < kLanesPerRow; ++owner) {
      const float* line =
          shared_pointer<float>(values + ValueLines::offset(Tile::warp_key() + owner, column(0)));
#pragma unroll
      for (int n = 0; n < kKeys; ++n) {
        float weight[kRows];
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          weight[i] = __shfl_sync(~0u, weights[i][n], owner, kLanesPerRow);
        }
        float value[kColumns];
#pragma unroll
        for (int j = 0; j < kColumns; j += kRun) {
          const Vec<float, kRun> run = load<kRun>(line + 8 * n * Memory::kValueLine + 8 * j);
#pragma unroll
          for (int lane = 0; lane < kRun; ++lane) value[j + lane] = run[lane];
        }
        add_outer_product(weight, value, results);
      }
    }
  }

 private:
  template <int Width>
  __device__ static void add_outer_product(const float (&a)[kRows], const float (&b)[Width],
                                           float (&sums)[kRows][Width]) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < Width; ++j) sums[i][j] = fmaf(a[i], b[j], sums[i][j]);
    }
  }

  Queries queries_{Tile::warp_row(), threadIdx.x % 32 / 8, 0};
  Keys keys_{Tile::warp_key(), threadIdx.x % 8, 0};
};

template <typename Tile, typename Problem, typename Sharing = Unsplit>
__device__ inline void attention_fma(const Problem& problem, const Sharing& sharing = {}) {
  pipelined_attention<Tile, FmaProducts<Tile, Problem>>(problem, sharing);
}

}  // namespace graphc
