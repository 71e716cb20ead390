// What the attention templates share: the problem that they solve, and how a block divides it.
//
// A kernel describes
//   out[b, m, :] = sum over n of softmax_n(score(b, m, n, q[b, m, :] . k[b, n, :])) * v[b, n, :]
// with a struct. The batch b counts heads too. Heads that share their keys count as one, whose
// rows m take turns among them.
//
//   struct Problem {
//     using Element = half;  // of q, k and v: float, half or bfloat16
//     using Index = int;     // or long long
//     static constexpr int kDepth = 64, kValueDepth = 64;  // 1 to 256
//     static constexpr int kMostKeys = 512;  // that keys() may be; 1 << 30 stands for any
//
//     // q is read along its features in vectors of 1, 2, 4 or 8 elements, 16 bytes at most. The
//     // width divides the depth, and addresses are aligned to it.
//     static constexpr int kQVector = 8;
//     static constexpr bool kQInMemory = true;  // false: computed
//     // kKVector, kKInMemory, kVVector and kVInMemory likewise.
//     static constexpr int kOutVector = 2;  // 1, 2 or 4; it divides kValueDepth
//     static constexpr bool kNanRowsAreZero = false, kMaskedRowsAreZero = false;
//
//     Index queries() const, keys() const;  // without keys, the result is 0
//
//     Source<Element> q_source(Index batch, Index m, Index d) const;       // if kQInMemory
//     Vec<Element, kQVector> load_q(Index batch, Index m, Index d) const;  // otherwise
//     Source<Element> k_source(Index batch, Index d, Index n) const;       // or load_k
//     Source<Element> v_source(Index batch, Index n, Index d) const;       // or load_v
//
//     // A hidden key is skipped if it is hidden from the rows beside it too. Its score is -inf, or
//     // with kMaskIsFinite so far below kLeastSeenScore that it has no weight beside one above
//     that.
//     // A row that has none above is taken again, over all the keys.
//     static constexpr bool kBoundsKeys = true, kScansMask = true, kMaskIsFinite = true;
//     static constexpr float kLeastSeenScore = -5e29f;
//     KeyRange<Index> visible_keys(Index batch, Index m) const;  // if kBoundsKeys; the rest are
//     hidden bool hides(Index batch, Index m, Index n) const;           // if kScansMask static
//     constexpr int kRowsWithOneMask = 1;  // hides() depends only on m divided by this
//
//     // The score of one more key, whose value is 0.
//     static constexpr bool kHasSink = true;
//     float sink(Index batch, Index m) const;
//
//     // Scale, mask, bias and soft cap. It may read global memory, and return any float.
//     float score(Index batch, Index m, Index n, float product) const;
//
//     // The fused epilogue, and the store.
//     void finish(Index batch, Index m, Index d, Vec<float, kOutVector> result) const;
//   };
//
// All but the source functions are called only in range; score may be called again with a
// product whose result is unused. The source functions are pure arithmetic: they may be called out
// of range. A row whose scores are all -inf, or include NaN or +inf, gives NaN as softmax does, or
// 0 with kNanRowsAreZero. kMaskedRowsAreZero gives 0 only where all are -inf.
//
// Grid and block are one-dimensional, with one block for each tile of queries of each batch, or
// several that share its keys (split.cuh). Sums are taken in float, in an order that depends only
// on the AttentionTile and that number.
#pragma once

#include "graphc/key_range.h"
#include "graphc/matmul_tile.cuh"

namespace graphc {

// Gathering a part, or looking through a mask, costs about as much as this many keys do.
constexpr int kFewestKeysInPart = 128;

// A block takes Rows queries through the keys, Keys at a time. WarpsDown warps share out the
// queries. With few queries, more warps stay busy by cutting each step's keys into Slices. All four
// are powers of two.
template <int Rows, int Keys, int WarpsDown, int Slices>
struct AttentionTile {
  static constexpr int kRows = Rows;
  static constexpr int kKeys = Keys;
  static constexpr int kSlices = Slices;
  static constexpr int kThreads = 32 * WarpsDown * Slices;
  static constexpr int kWarpRows = Rows / WarpsDown;
  static constexpr int kWarpKeys = Keys / Slices;

  // Where this thread's warp works.
  __device__ static unsigned slice() { return threadIdx.x / 32 / WarpsDown % Slices; }
  __device__ static unsigned warp_row() { return threadIdx.x / 32 % WarpsDown * kWarpRows; }
  __device__ static unsigned warp_key() { return slice() * kWarpKeys; }
};

// In shared memory, zeros pad a line of features to a power of two, and to 32 bytes at least.
template <typename Element>
__device__ constexpr int padded_depth(int depth) {
  int length = 32 / sizeof(Element);
  while (length < depth) length *= 2;
  return length;
}

// The block's dynamic shared memory, in bytes: the queries, two stages of keys and values, and
// each slice's softmax totals. The copy engine's barrier follows. In the end, the results replace
// the queries and the stages.
template <typename Tile, typename Problem>
struct AttentionMemory {
  using Element = typename Problem::Element;
  static constexpr int kKeyLine = padded_depth<Element>(Problem::kDepth);
  static constexpr int kValueLine = padded_depth<Element>(Problem::kValueDepth);

  static constexpr unsigned kQueries = 0;
  static constexpr unsigned kStages = Tile::kRows * kKeyLine * sizeof(Element);
  static constexpr unsigned kValuesInStage = Tile::kKeys * kKeyLine * sizeof(Element);
  static constexpr unsigned kStageBytes = Tile::kKeys * (kKeyLine + kValueLine) * sizeof(Element);
  static constexpr unsigned kStagesEnd = kStages + 2 * kStageBytes;

  // Row m of slice s is line s * kRows + m, of the results and of the totals.
  using Results = SwizzledLines<float, kValueLine, 32>;
  static constexpr unsigned kResultsEnd = Tile::kSlices * Tile::kRows * Results::kLineBytes;
  static constexpr unsigned kTotals = kStagesEnd > kResultsEnd ? kStagesEnd : kResultsEnd;
  static constexpr unsigned kBarrier = kTotals + Tile::kSlices * Tile::kRows * 2 * sizeof(float);
};

}  // namespace graphc
