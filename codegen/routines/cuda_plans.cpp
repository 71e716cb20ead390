// The grid, the launches and the workspace of each routine on the GPU. The templates work out the
// same divisions from the sizes when they run.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "codegen/kernel/program.h"
#include "codegen/routines/routine.h"
#include "core/support/error.h"

namespace graphc::kernel {
namespace {

constexpr int kWarp = 32;
constexpr int kThreads = 256;
constexpr int kSortThreads = 512;
constexpr int kSortItems = 9;

// No GPU holds a row of more elements than this.
int64_t longest(Size length, const Signature& signature) {
  return std::min(length.range().max, int64_t{1} << (signature.index_type() == "int" ? 31 : 36));
}

RoutinePlan plan_sort(const Node& sort, const Signature& signature) {
  const Value keys = sort.operands[0];
  const Size rows = rows_of(keys, 1);
  const Size length = keys.size(-1);
  const Size count = sort.type().shape.back();
  const int64_t most = std::max<int64_t>(longest(length, signature), 1);
  const bool is_wide = byte_width(keys.dtype()) > 4 || most >= int64_t{1} << 32;
  // Three items are the fewest that pay for a thread's search in each round.
  const auto threads = static_cast<int>(std::clamp<uint64_t>(
      std::bit_ceil<uint64_t>((most + 2) / 3), kWarp, is_wide ? kSortThreads / 2 : kSortThreads));
  const int64_t items = std::min<int64_t>((most + threads - 1) / threads | 1, kSortItems);
  const int64_t tile = threads * items;
  const int64_t ways =
      most <= tile ? 1 : std::max<int64_t>(tile / std::max<int64_t>(count.range().max, 1), 2);
  const Size tiles = ways == 1 ? 1 : ceil_div(length, tile);

  RoutinePlan plan{
      .schedule = fmt::format("merge sort, tiles of {}{}", tile,
                              ways == 1 ? "" : fmt::format(", joined {} at a time", ways)),
      .header = "sort.cuh",
      .function = fmt::format("sort_rows<{}Entry, {}, {}, {}>", is_wide ? "Wide" : "Narrow",
                              threads, items, ways),
      .blocks = rows * tiles * min(count, 1),
      .threads = threads};
  if (ways == 1) return plan;
  for (int64_t span = tile; span < most; span *= ways) plan.phases += is_less(span, length);
  plan.workspace_bytes = 2 * rows * min(length, tiles * count) * (is_wide ? 16 : 8);
  return plan;
}

RoutinePlan plan_find(const Node& find) {
  constexpr int kItems = 16;
  constexpr int kMostBlocks = 1024;
  const Size length = find.operands[0].size(0);
  const Size phases = 1 + is_less(kThreads * kItems, length);
  return {.schedule = "find, by ballots",
          .header = "find.cuh",
          .function = fmt::format("find_chosen<{}, {}, {}>", kThreads, kItems, kMostBlocks),
          .workspace_bytes = phases == 1 ? 0 : kMostBlocks * int{sizeof(int64_t)},
          .blocks = min(max(ceil_div(length, kThreads * kItems), 1), kMostBlocks) *
                    min(find.type().shape[0], 1),
          .threads = kThreads,
          .phases = phases};
}

RoutinePlan plan_suppression(const Node& suppress) {
  const auto boxes = static_cast<uint64_t>(suppress.operands[1].size(2).range().max);
  const auto threads =
      static_cast<int>(std::bit_ceil(std::clamp<uint64_t>(boxes, kWarp, kSortThreads)));
  return {.schedule = "suppression, a block for each class",
          .header = "suppress.cuh",
          .function = fmt::format("suppress<{}, {}>", threads, kSortItems),
          .blocks = rows_of(suppress.value(), 1) * min(suppress.type().shape[2], 1),
          .threads = threads};
}

// Their product, as few nearly equal factors as there can be, none above `most`.
std::vector<int64_t> split_evenly(const std::vector<int>& primes, int64_t most) {
  for (size_t count = 1;; ++count) {
    std::vector<int64_t> factors(count, 1);
    for (size_t which = primes.size(); which-- > 0;) {
      *std::ranges::min_element(factors) *= primes[which];
    }
    if (std::ranges::max(factors) <= most) return factors;
  }
}

constexpr int kFourierTileBits = 11;
constexpr int kFourierStepBits = 9;  // so that a tile's columns fill a sector

RoutinePlan plan_factored_fourier(Size rows, int64_t length, const std::vector<int>& primes,
                                  int number_bytes) {
  constexpr int64_t kLargestTileBytes = 32 << 10;
  constexpr int64_t kSmallestTile = 1024;
  const bool fits = length * number_bytes <= kLargestTileBytes;
  const std::vector<int64_t> radices = split_evenly(primes, fits ? length : 1 << kFourierStepBits);
  const int64_t tile = fits ? std::max(length, kSmallestTile) : 1 << kFourierTileBits;
  RoutinePlan plan{
      .schedule = fmt::format("Fourier transform, {}", fmt::join(radices, " by ")),
      .function = fmt::format("fourier<{}, {}, {}>", kThreads, tile, fmt::join(radices, ", ")),
      .workspace_bytes =
          rows * length * number_bytes * std::min<int64_t>(std::ssize(radices) - 1, 2),
      .phases = std::ssize(radices)};
  for (const int64_t radix : radices) {
    plan.blocks = max(plan.blocks, ceil_div(rows * (length / radix), tile / radix));
    plan.shared_bytes =
        std::max<int>(plan.shared_bytes, 2 * (tile / radix) * (radix | 1) * number_bytes);
  }
  return plan;
}

RoutinePlan plan_convolved_fourier(Size rows, Size length, int number_bytes, Signature& signature) {
  constexpr int kTile = 1 << kFourierTileBits;
  // The next power of two, or a bound on it.
  Size padded = 4 * length;
  if (length.is_constant()) {
    padded = std::max<int64_t>(std::bit_ceil<uint64_t>(2 * length.value() - 1), 4);
  }
  const Size numbers = (rows + 1) * padded;
  signature.must_hold(numbers);
  Size steps = 1 + is_less(kTile / 2, length);
  for (int bits = 2 * kFourierStepBits; int64_t{1} << (bits - 1) < longest(length, signature);
       bits += kFourierStepBits) {
    steps += is_less(int64_t{1} << (bits - 1), length);
  }
  return {.schedule = length.is_constant() ? "Fourier transform, as a convolution"
                                           : "Fourier transform of any length",
          .function = fmt::format("fourier_{}<{}, {}, {}>",
                                  length.is_constant() ? "by_convolution" : "of_any_length",
                                  kThreads, kFourierTileBits, kFourierStepBits),
          .workspace_bytes = 2 * numbers * number_bytes,
          .blocks = ceil_div(numbers, kTile) * min(rows, 1),
          .shared_bytes = 2 * (kTile + kTile / 4) * number_bytes,  // columns of 4 take 5
          .phases = 2 * steps};
}

RoutinePlan plan_fourier(const Node& fourier, Signature& signature) {
  const Size rows = rows_of(fourier.value(), 2);
  const Size length = fourier.get<attr::Fourier>().length;
  const int number_bytes = 2 * byte_width(fourier.type().dtype);
  signature.must_hold(rows * length);
  // A plain stage takes operations, and loses digits, in proportion to its prime.
  constexpr int kLargestPrime = 47;
  const auto primes = small_factors(length, kLargestPrime);
  RoutinePlan plan = primes ? plan_factored_fourier(rows, length.value(), *primes, number_bytes)
                            : plan_convolved_fourier(rows, length, number_bytes, signature);
  plan.header = "fourier.cuh";
  plan.threads = kThreads;
  return plan;
}

RoutinePlan plan_regions(const Node& pool) {
  constexpr int kVectorBytes = 16;
  constexpr int kMostChannels = 16;  // of a thread
  constexpr int kFewestThreads = 4;  // of a bin, which then read half a cache line together
  const Size channels = pool.type().shape[3];
  int width = kVectorBytes / byte_width(pool.type().dtype);
  while (!exact_quotient(channels, width)) width /= 2;
  int vectors = std::min(kMostChannels / width, 4);
  while (vectors > 1 && !exact_quotient(channels, width * vectors * kFewestThreads)) --vectors;
  return {
      .schedule = fmt::format("regions, {} channels a thread", width * vectors),
      .header = "regions.h",
      .function = fmt::format("pool_regions<{}, {}, {}>", kThreads, width, vectors),
      .blocks = ceil_div(rows_of(pool.value(), 1) * floor_div(channels, width * vectors), kThreads),
      .threads = kThreads};
}

}  // namespace

RoutinePlan plan_cuda_routine(const Node& routine, Signature& signature) {
  switch (routine.op) {
    case Op::kSort: return plan_sort(routine, signature);
    case Op::kFind: return plan_find(routine);
    case Op::kSuppress: return plan_suppression(routine);
    case Op::kFourier: return plan_fourier(routine, signature);
    case Op::kPoolRegions: return plan_regions(routine);
    default: throw InternalError("{} is not a routine", info(routine.op).name);
  }
}

}  // namespace graphc::kernel
