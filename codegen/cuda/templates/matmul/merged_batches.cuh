// Makes one matmul of Count neighbouring batches that have few columns, such as the narrow groups
// of a convolution. Their vectors take turns along k, so a row of A is read in whole sectors, and B
// is zero where a vector belongs to another batch than its column.
#pragma once

#include "graphc/matmul_block.cuh"

namespace graphc {

// Both operands lie along k, in vectors of one width. Each batch has Columns columns.
template <typename Problem, int Count, int Columns>
struct MergedBatches : Problem {
  using Index = typename Problem::Index;
  using Sums = Vec<SumOf<Problem>, Problem::kOutVector>;
  static constexpr int kWidth = Problem::kAVector;
  static constexpr int kMostDepth = op::min(Problem::kMostDepth, (1 << 30) / Count) * Count;
  static_assert(Problem::kAAlongK && Problem::kBAlongK && Problem::kBVector == kWidth);

  __device__ Index columns() const { return Count * Columns; }
  __device__ Index depth() const { return Count * Problem::depth(); }

  __device__ auto a_source(Index batch, Index m, Index k) const {
    return Problem::a_source(batch * Count + owner(k), m, own(k));
  }
  __device__ auto load_a(Index batch, Index m, Index k) const {
    return Problem::load_a(batch * Count + owner(k), m, own(k));
  }
  __device__ auto b_source(Index batch, Index k, Index n) const {
    auto source = Problem::b_source(batch * Count + n / Columns, own(k), n % Columns);
    source.inside &= owner(k) == n / Columns;
    return source;
  }
  __device__ auto load_b(Index batch, Index k, Index n) const {
    return zero_unless(owner(k) == n / Columns,
                       Problem::load_b(batch * Count + n / Columns, own(k), n % Columns));
  }

  __device__ void finish(Index batch, Index m, Index n, Sums sums) const {
    assume_nonnegative(n);
    batch = batch * Count + n / Columns;
    // An infinity or a NaN of another batch has met B's zeros, and so spoilt every one of these.
    if constexpr (!kSame<SumOf<Problem>, int>) {
      if (sums[0] != sums[0]) sums = multiply_alone(batch, m, n % Columns);
    }
    Problem::finish(batch, m, n % Columns, sums);
  }

 private:
  __device__ static Index owner(Index k) { return unsigned(k) / kWidth % Count; }
  __device__ static Index own(Index k) {
    assume_nonnegative(k);
    return k / (kWidth * Count) * kWidth;
  }

  __device__ Sums multiply_alone(Index batch, Index m, Index n) const {
    Sums sums = {};
#pragma unroll 1
    for (Index k = 0; k < Problem::depth(); k += kWidth) {
      const auto a = Operand<Problem, true>{*this, batch}.read(m, k);
#pragma unroll
      for (int i = 0; i < Problem::kOutVector; ++i) {
        const auto b = Operand<Problem, false>{*this, batch}.read(n + i, k);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) sums[i] = fmaf(a[lane], b[lane], sums[i]);
      }
    }
    return sums;
  }
};

template <int Count, int Columns, typename Problem>
__device__ inline MergedBatches<Problem, Count, Columns> merge_batches(const Problem& problem) {
  return {problem};
}

}  // namespace graphc
