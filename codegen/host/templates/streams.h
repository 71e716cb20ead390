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
  void* sums;  // of the first panel; they are added to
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
void for_each_round(Streams streams, Span columns, int most, const Multiply& multiply) {
  const i64 panels = divide_up(columns.count, kPanel);
  streams.apart = divide_up(panels, most);
  streams.first = columns.first / kPanel;
  for (i64 round = 0; round < streams.apart; ++round, ++streams.first) {
    streams.count = divide_up(panels - round, streams.apart);
    multiply(streams);
    streams.sums = static_cast<float*>(streams.sums) + kPanel;
  }
}

// The fewest columns whose streams are long enough to gain by being streams.
inline i64 columns_worth_streaming(i64 panel_bytes) {
  return round_up((1 << 20) / op::max<i64>(panel_bytes, 1) * kPanel + 1, kStreams * kPanel);
}

// For rows of floats, which are padded with zeros to whole steps. Beside integer levels, which come
// magnified, they must be below 2^80.
template <typename Encoding, int Rows>
void stream_floats(const Streams& given) {
  // Wide weights are summed in the order of tiles.h, so that a row's results are the same among few
  // rows as among many. The others leave no time to wait for each sum.
  constexpr bool kInOrder = Encoding::kBits > 8 && !Encoding::kHasScales;
  constexpr int kParts = kInOrder || Rows * kPanelVectors > 2 ? 1 : 2;
  constexpr int kStep = op::max(Encoding::kStep, kParts);
  constexpr int kTurn = kInOrder ? 8 : Encoding::kBlock % 32 == 0 ? 32 : 16;
  const Streams streams = given;
  const float* const a = static_cast<const float*>(streams.a);
  for (i64 first = streams.along.first; first < streams.along.end(); first += kTurn) {
    const i64 end = op::min(first + kTurn, streams.along.end());
    for (i64 stream = 0; stream < streams.count; ++stream) {
      typename Encoding::Reader reader(streams.weights, streams.depth,
                                       streams.first + stream * streams.apart, first);
      float* const sums = static_cast<float*>(streams.sums) + stream * streams.apart * kPanel;
      const auto sums_at = [&](int at) {
        return sums + at / kPanelVectors * kStreamedStride + at % kPanelVectors * kLanes;
      };
      Floats tile[kParts][Rows * kPanelVectors] = {};
#pragma GCC unroll 16
      for (int at = 0; kInOrder && at < Rows * kPanelVectors; ++at) {
        tile[0][at] = load_floats(sums_at(at));
      }
      for (i64 k = first; k < end; k += kStep) {
#pragma GCC unroll 16
        for (int i = 0; i < kStep; ++i) {
          PanelRow row;
          reader.levels(i % Encoding::kStep, row);
          if ((i + 1) % Encoding::kStep == 0) reader.advance();
#pragma GCC unroll 16
          for (int at = 0; at < Rows * kPanelVectors; ++at) {
            Floats& sum = tile[i % kParts][at];
            sum = multiply_add(a[at / kPanelVectors * streams.a_stride + k + i],
                               row[at % kPanelVectors], sum);
          }
        }
      }
#pragma GCC unroll 16
      for (int at = 0; at < Rows * kPanelVectors; ++at) {
        Floats sum = tile[0][at];
        if constexpr (kParts == 2) sum += tile[1][at];
        if constexpr (!kInOrder) {
          sum = multiply_add(sum * Encoding::kFactor, reader.scales(at % kPanelVectors),
                             load_floats(sums_at(at)));
        }
        store_floats(sums_at(at), sum);
      }
    }
  }
}

}  // namespace graphc::host
