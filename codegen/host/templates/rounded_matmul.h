// Floats times integer weights, where the model allows the floats to be rounded to 8 bits. Each
// block of 32 gets a scale of its own, and its products are summed as integers.
#pragma once

#include "graphc/streams.h"

namespace graphc {
namespace host {

// Tiles come in four heights, the tallest first.
inline constexpr int kRoundedHeights = 4;

struct RoundedMatmul : MatmulOf<float, float> {
  FindWeights weights;
  i64 panel_bytes;
  int zero;
  int heights[kRoundedHeights];
  StreamKernel kernels[kRoundedHeights];  // null where the rows are never as many
};

void solve(const RoundedMatmul& matmul, Band band);

template <typename Encoding, int Rows>
void stream_rounded(const Streams& given) {
  const Streams streams = given;
  for_each_turn<Rows, kRoundedBlock>(streams, [&](i64 panel, u64 k, auto&& sums) GRAPHC_LOOP {
    const auto* a = static_cast<const RoundedBlock*>(streams.a) + k / kRoundedBlock * Rows;
    const typename Encoding::Cursor cursor(streams.weights, streams.depth, panel, k);
    if constexpr (Rows <= 3) cursor.template fetch_ahead<kRoundedBlock>();
    decltype(no_sums<Encoding>()) tile[Rows][kPanelVectors] = {};
    multiply_block<Encoding>(cursor, a, tile);
#pragma GCC unroll 4
    for (int j = 0; j < kPanelVectors; ++j) {
      const Floats scales = cursor.scales(j);
      const Ints zeros = cursor.zeros(j) + kLevelOffset<Encoding>;
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        Ints sum = kSumsInPairs<Encoding> ? add_pairs(Shorts(tile[i][j])) : Ints(tile[i][j]);
        sum += Encoding::kHasZeros ? zeros * a[i].zero_term : spread(&a[i].zero_term);
        Floats& total = sums[i * kPanelVectors + j];
        total = multiply_add(__builtin_convertvector(sum, Floats), scales * a[i].scale, total);
      }
    }
  });
}

template <typename Problem, int Rows>
constexpr StreamKernel rounded_kernel() {
  if constexpr (Rows <= Problem::kMostRows) {
    return stream_rounded<typename Problem::Encoding, Rows>;
  } else {
    return nullptr;
  }
}

}  // namespace host

template <typename Problem>
void rounded_matmul(const Problem& problem, i64 batches, Band band = {}) {
  using Encoding = typename Problem::Encoding;
  constexpr int kTall = host::kSumsInPairs<Encoding> || host::kHasDotProducts ? 6 : 4;
  host::solve(
      host::RoundedMatmul{
          {problem, batches},
          host::find_weights<Problem>,
          Encoding::panel_bytes(problem.depth()),
          host::kZeroFactor<Encoding>,
          {kTall, 3, 2, 1},
          {host::rounded_kernel<Problem, kTall>(), host::rounded_kernel<Problem, 3>(),
           host::rounded_kernel<Problem, 2>(), host::rounded_kernel<Problem, 1>()}},
      band);
}

}  // namespace graphc
