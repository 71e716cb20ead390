// A product of few rows reads each weight once, so memory sets its pace. A core reads several long
// streams about half again as fast as one, so the panels are taken from four places at once.
#pragma once

#include "graphc/encoding.h"

namespace graphc::host {

inline constexpr int kStreams = 4;
inline constexpr i64 kStreamedColumns = 4096;  // whose sums wait for the epilogue
inline constexpr i64 kStreamedStride = kStreamedColumns + 2 * kPanel;

// Panels that are read side by side, and what they are multiplied by.
struct Streams {
  Weights weights;
  i64 depth;
  i64 first;  // panel
  i64 apart;
  i64 count;
  Span along;     // the part of the depth
  const void* a;  // from the start of the depth
  i64 a_stride;
  void* sums;  // of the first panel, on a cache line; they are added to
  i64 stride = kStreamedStride;
};

using StreamKernel = void (*)(const Streams&);

inline void clear_sums(void* sums, i64 rows, i64 columns, i64 stride) {
  for (i64 i = 0; i < rows; ++i) {
    __builtin_memset(static_cast<float*>(sums) + i * stride, 0,
                     round_up(columns, kPanel) * sizeof(float));
  }
}

// Calls `multiply` until `streams` has been set to each panel of the columns.
template <typename Multiply>
void for_each_round(Streams streams, Span columns, int most, const Multiply& multiply,
                    bool is_reversed = false) {
  const i64 panels = divide_up(columns.count, kPanel);
  streams.apart = divide_up(panels, most);
  float* const sums = static_cast<float*>(streams.sums);
  for (i64 turn = 0; turn < streams.apart; ++turn) {
    const i64 round = is_reversed ? streams.apart - 1 - turn : turn;
    streams.first = columns.first / kPanel + round;
    streams.count = divide_up(panels - round, streams.apart);
    streams.sums = sums + round * kPanel;
    multiply(streams);
  }
}

// The fewest columns whose streams are long enough to gain by being streams.
inline i64 columns_worth_streaming(i64 panel_bytes) {
  return round_up((1 << 20) / op::max<i64>(panel_bytes, 1) * kPanel + 1, kStreams * kPanel);
}

// One panel's sums in memory, a row's vectors after the row before.
template <typename Vector>
struct PanelSums {
  GRAPHC_INLINE PanelSums(const Streams& streams, i64 stream)
      : first(static_cast<float*>(streams.sums) + stream * streams.apart * kPanel),
        stride(streams.stride) {}

  GRAPHC_INLINE Vector& operator[](int at) const {
    return reinterpret_cast<Vector*>(first + at / kPanelVectors * stride)[at % kPanelVectors];
  }

  float* first;
  i64 stride;
};

// The streams take turns of `kTurn` steps of the depth, each a call of `add(panel, k, sums)`. With
// few sums, each stream has registers and instructions of its own: a core's prefetcher follows a
// load whose addresses rise evenly, and loses one that hops between streams.
template <int Rows, int kTurn, typename Vector = Floats, typename Add>
GRAPHC_INLINE void for_each_turn(const Streams& streams, const Add& add) {
  constexpr int kSums = Rows * kPanelVectors;
  if constexpr (3 * kStreams * kSums > 2 * kTileRegisters) {
    for (i64 k = streams.along.first; k < streams.along.end(); k += kTurn) {
      for (i64 stream = 0; stream < streams.count; ++stream) {
        add(streams.first + stream * streams.apart, k, PanelSums<Vector>(streams, stream));
      }
    }
  } else {
    Vector held[kStreams][kSums] = {};
#pragma GCC unroll 16
    for (int at = 0; at < kStreams * kSums; ++at) {
      const int stream = at / kSums;
      if (stream < streams.count)
        held[stream][at % kSums] = PanelSums<Vector>(streams, stream)[at % kSums];
    }
    for (i64 k = streams.along.first; k < streams.along.end(); k += kTurn) {
#pragma GCC unroll 4
      for (int stream = 0; stream < kStreams; ++stream) {
        if (stream < streams.count) add(streams.first + stream * streams.apart, k, held[stream]);
      }
    }
#pragma GCC unroll 16
    for (int at = 0; at < kStreams * kSums; ++at) {
      const int stream = at / kSums;
      if (stream < streams.count)
        PanelSums<Vector>(streams, stream)[at % kSums] = held[stream][at % kSums];
    }
  }
}

// For rows of floats, which are padded with zeros to whole steps. Beside integer levels, which come
// magnified, they must be below 2^80.
template <typename Encoding, int Rows>
void stream_floats(const Streams& given) {
  // Wide weights are summed in the order of tiles.h, so that a row's results are the same among few
  // rows as among many. The others leave no time to wait for each sum.
  constexpr bool kInOrder = Encoding::kBits > 8 && !Encoding::kHasScales;
  constexpr int kSums = Rows * kPanelVectors;
  constexpr int kParts = kInOrder || kSums > 2 ? 1 : 2;
  constexpr int kStep = op::max(Encoding::kStep, kParts);
  constexpr int kTurn = kInOrder ? 8 : Encoding::kBlock % 32 == 0 ? 32 : 16;
  const Streams streams = given;
  const float* const a = static_cast<const float*>(streams.a);
  for_each_turn<Rows, kTurn>(streams, [&](i64 panel, i64 first, auto&& sums) GRAPHC_LOOP {
    typename Encoding::Reader reader(streams.weights, streams.depth, panel, first);
    if constexpr (Encoding::kBits < 32) reader.template fetch_ahead<kTurn>();
    Floats parts[kParts][kSums] = {};
#pragma GCC unroll 16
    for (int at = 0; kInOrder && at < kSums; ++at) parts[0][at] = sums[at];
    const auto add_step = [&](i64 k) GRAPHC_LOOP {
#pragma GCC unroll 16
      for (int i = 0; i < kStep; ++i) {
        PanelRow row;
        reader.levels(i % Encoding::kStep, row);
        if ((i + 1) % Encoding::kStep == 0) reader.advance();
#pragma GCC unroll 16
        for (int at = 0; at < kSums; ++at) {
          Floats& sum = parts[i % kParts][at];
          sum = multiply_add(a[at / kPanelVectors * streams.a_stride + k + i],
                             row[at % kPanelVectors], sum);
        }
      }
    };
    const i64 end = op::min(first + kTurn, streams.along.end());
    if (kInOrder && kSums <= 2 && end == first + kTurn) {
#pragma GCC unroll 8
      for (int i = 0; i < kTurn; ++i) add_step(first + i);
    } else {
      for (i64 k = first; k < end; k += kStep) add_step(k);
    }
#pragma GCC unroll 16
    for (int at = 0; at < kSums; ++at) {
      Floats sum = parts[0][at];
      if constexpr (kParts == 2) sum += parts[1][at];
      if constexpr (!kInOrder) {
        sum = multiply_add(sum * Encoding::kFactor, reader.scales(at % kPanelVectors), sums[at]);
      }
      sums[at] = sum;
    }
  });
}

// Integer weights can also meet rows of bytes, a block at a time.
inline constexpr int kRoundedBlock = 32;
inline constexpr i64 kMostBlockedDepth = 1 << 16;  // longer weights are not padded to blocks

// A tile's blocks lie side by side, each row's after the row before.
struct RoundedBlock {
  i8 levels[kRoundedBlock];
  float scale;
  i32 zero_term;  // the levels' sum, times minus the weights' zero, or -1 if that varies
};

// Levels of 8 bits are signed, and are multiplied with this added.
template <typename Encoding>
inline constexpr int kLevelOffset = Encoding::kBits == 8 ? 128 : 0;

// What RoundedBlock::zero_term has as a factor.
template <typename Encoding>
inline constexpr int kZeroFactor =
    Encoding::kHasZeros ? 1 : Encoding::kConstantZero + kLevelOffset<Encoding>;

// Sixteen products of a nibble and a signed byte fit in 16 bits.
template <typename Encoding>
inline constexpr bool kSumsInPairs = kHasOnlyPairProducts&& Encoding::kBits < 8;

template <typename Encoding>
auto no_sums() {
  if constexpr (kSumsInPairs<Encoding>) {
    return Shorts{};
  } else {
    return Ints{};
  }
}

// Each lane's sum over one block.
template <typename Encoding, int Rows, typename Sums>
GRAPHC_INLINE void multiply_block(typename Encoding::Cursor cursor, const RoundedBlock* a,
                                  Sums (&tile)[Rows][kPanelVectors]) {
  constexpr int kFields = Encoding::kStep / 4;
#pragma GCC unroll 8
  for (int quad = 0; quad < kRoundedBlock / 4; ++quad) {
    Ints levels[kPanelVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kPanelVectors; ++j) {
      levels[j] = cursor.field(quad % kFields, j) ^ i32(0x01010101u * kLevelOffset<Encoding>);
    }
    // A tall tile has no registers to keep the step in.
    if constexpr (Rows * kPanelVectors > 8) asm volatile("" : "+r"(cursor.step));
    if ((quad + 1) % kFields == 0) cursor.step += Encoding::kStep * Encoding::kRowBytes;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Ints x = spread(a[i].levels + 4 * quad);
      if constexpr (kSumsInPairs<Encoding>) {
        add_together(tile[i], [&](int j) { return pair_products(levels[j], x); });
      } else {
#pragma GCC unroll 4
        for (int j = 0; j < kPanelVectors; ++j) {
          tile[i][j] = settled(add_products(tile[i][j], levels[j], x));
        }
      }
    }
  }
}

// The size of each lane's largest value in a block, as bits, among which NaN is the greatest.
GRAPHC_INLINE Vec<i32, kLanes> largest_sizes(const float* block) {
  Ints sizes = {};
#pragma GCC unroll 8
  for (int at = 0; at < kRoundedBlock; at += kLanes) {
    const Ints size = load_ints(block + at) & 0x7fffffff;
    sizes = size > sizes ? size : sizes;
  }
  return {sizes};
}

// For values of at most 2^22.
GRAPHC_INLINE Ints nearest_integers(Floats values) {
  constexpr float kRounder = 0x1.8p23f;
  return Ints(values + kRounder) - __builtin_bit_cast(i32, kRounder);
}

// Widening nibbles to floats is far slower than memory. So a lone row is written as integers of 23
// bits, with a scale for each block, and their three bytes are multiplied as rows of their own.
inline constexpr int kDigits = 3;

template <typename Encoding>
inline constexpr bool kSplitsRow =
    (kHasDotProducts || kHasOnlyPairProducts) && Encoding::kBits < 8 &&
    Encoding::kPadding == kRoundedBlock&& u32(Encoding::kConstantZero) < 16;

// Gives false where that might err by more than a sum of floats does: if a few values tower over
// the rest, which are all that counts in a column whose weights for those are zeros.
template <typename Encoding>
bool split_row(const float* row, i64 depth, RoundedBlock* digits) {
  double peaks = 0;
  double lesser = 0;
  for (const float* end = row + depth; row < end; row += kRoundedBlock, digits += kDigits) {
    const Vec<i32, kLanes> sizes = largest_sizes(row);
    const float peak = op::bitcast<float>(reduce_lanes<op::max<i32>>(sizes));
    const float least = op::bitcast<float>(reduce_lanes<op::min<i32>>(sizes));
    if (peak != 0 && !(peak > 0x1p-60f && peak < 0x1p60f)) return false;
    peaks += peak * peak;
    lesser += least * least;
    const float factor = peak == 0 ? 0 : 0x1p22f / peak;
    Ints sums = {};
#pragma GCC unroll 8
    for (int at = 0; at < kRoundedBlock; at += kLanes) {
      const Ints whole = nearest_integers(load_floats(row + at) * factor);
      const Ints signed_digits = (whole + 0x8080) ^ 0x8080;
      sums += whole;
#pragma GCC unroll 4
      for (int i = 0; i < kDigits; ++i) {
        store_narrowed(digits[i].levels + at, Vec<i32, kLanes>{signed_digits >> (8 * i)});
      }
    }
    digits->scale = peak * 0x1p-22f;
    digits->zero_term = -kZeroFactor<Encoding> * reduce_lanes<op::add<i32>>(Vec<i32, kLanes>{sums});
  }
  return peaks <= 1024 * lesser;
}

// A block's sum is below 2^22 * 15 * 32, so it fits, though its parts may wrap.
template <typename Encoding>
void stream_digits(const Streams& given) {
  const Streams streams = given;
  for_each_turn<1, kRoundedBlock>(streams, [&](i64 panel, u64 k, auto&& sums) GRAPHC_LOOP {
    const auto* a = static_cast<const RoundedBlock*>(streams.a) + k / kRoundedBlock * kDigits;
    const typename Encoding::Cursor cursor(streams.weights, streams.depth, panel, k);
    cursor.template fetch_ahead<kRoundedBlock>();
    decltype(no_sums<Encoding>()) tile[kDigits][kPanelVectors] = {};
    multiply_block<Encoding>(cursor, a, tile);
#pragma GCC unroll 4
    for (int j = 0; j < kPanelVectors; ++j) {
      Ints sum = Encoding::kHasZeros ? cursor.zeros(j) * a->zero_term : spread(&a->zero_term);
      if constexpr (kSumsInPairs<Encoding>) {
        sum += add_pairs(tile[0][j]) + multiply_shorts(tile[1][j], Shorts{} + 256) +
               (add_pairs(tile[2][j]) << 16);
      } else {
        sum += tile[0][j] + (tile[1][j] << 8) + (tile[2][j] << 16);
      }
      sums[j] =
          multiply_add(__builtin_convertvector(sum, Floats) * a->scale, cursor.scales(j), sums[j]);
    }
  });
}

}  // namespace graphc::host
