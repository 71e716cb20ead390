// Depthwise convolutions on the host. The Problem is as winograd.h describes, and its transformed
// taps are floats, [height, width, channels].
//
// A strip of neighbouring results shares its inputs, so each is loaded, and widened if it is a
// byte, once for all the taps of a row. Padding is a pointer to zeros, and costs no branch.
#pragma once

#include "graphc/parallel.h"
#include "graphc/problem.h"
#include "graphc/tiles.h"

namespace graphc {

struct Window {
  int height, width;
  int row_stride, stride;
  int row_dilation, dilation;
};

struct Images {
  i64 images;
  i64 height, width, channels;
  i64 top, left;  // padding
  i64 out_height, out_width;
};

namespace host {

// Its sums, a row of taps and an input fit in 16 registers.
inline constexpr int kStrip = 7;

template <Window kWindow>
inline constexpr int kInputsOfStrip = (kStrip - 1) * kWindow.stride +
                                      (kWindow.width - 1) * kWindow.dilation + 1;

// `pixels` points at the strip's inputs, row after row. The last vector may overlap the one before.
template <Window kWindow, int kBlock, typename T>
[[gnu::noinline]] void sum_strip(const T* const* pixels, const float* taps, i64 channels, i64 count,
                                 float* __restrict sums) {
  constexpr int kInputs = kInputsOfStrip<kWindow>;
  for (i64 next = 0; next < count; next += kLanes) {
    const i64 c = op::min(next, count - kLanes);
    Floats totals[kStrip] = {};
#pragma GCC unroll 1
    for (int y = 0; y < kWindow.height; ++y) {
      Floats row[kWindow.width];
#pragma GCC unroll 16
      for (int x = 0; x < kWindow.width; ++x) {
        row[x] = load_floats(taps + (y * kWindow.width + x) * channels + c);
      }
#pragma GCC unroll 64
      for (int at = 0; at < kInputs; ++at) {
        const auto wide = load_widened<kLanes>(pixels[y * kInputs + at] + c);
        const Floats input = __builtin_convertvector(wide.lanes, Floats);
#pragma GCC unroll 16
        for (int x = 0; x < kWindow.width; ++x) {
          const int start = at - x * kWindow.dilation;
          if (start < 0 || start % kWindow.stride != 0 || start / kWindow.stride >= kStrip)
            continue;
          Floats& total = totals[start / kWindow.stride];
          total = multiply_add(input, row[x], total);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kStrip; ++i) store_floats(sums + i * kBlock + c, totals[i]);
  }
}

template <Window kWindow, typename T, typename Problem>
GRAPHC_INLINE void convolve_row(const Problem& problem, const Images& sizes, i64 image, i64 y) {
  constexpr OperandOf<T> kPixels = operand<ReadA, Problem, false, T>();
  constexpr bool kIsInPlace =
      Problem::kAInMemory && Problem::kARun == 0 && sizeof(typename Problem::Element) == sizeof(T);
  constexpr int kBlock = kIsInPlace ? 512 : 64;  // channels
  constexpr int kInputs = kInputsOfStrip<kWindow>;
  alignas(64) float sums[kStrip * kBlock];
  alignas(64) T spare[kWindow.height][kIsInPlace ? 1 : kInputs * kBlock];
  const T* pixels[kWindow.height * kInputs];
  for (i64 x = 0; x < sizes.out_width; x += kStrip) {
    const i64 left = x * kWindow.stride - sizes.left;
    const i64 first = op::max<i64>(left, 0);
    const i64 count = op::min(left + kInputs, sizes.width) - first;
    for (i64 next = 0; next < problem.columns(); next += kBlock) {
      const i64 start = op::min(next, problem.columns() - 16);
      const Span channels{start, op::min<i64>(kBlock, problem.columns() - start)};
      for (int tap = 0; tap < kWindow.height; ++tap) {
        const i64 row = y * kWindow.row_stride + tap * kWindow.row_dilation - sizes.top;
        const bool is_inside = row >= 0 && row < sizes.height && count > 0;
        const T** own = pixels + tap * kInputs;
        if (!is_inside || count < kInputs) {
          for (int at = 0; at < kInputs; ++at) own[at] = reinterpret_cast<const T*>(kZeros);
        }
        if (!is_inside) continue;
        kPixels.locate(&problem, 0, {(image * sizes.height + row) * sizes.width + first, count},
                       channels, own + (first - left), spare[tap]);
      }
      sum_strip<kWindow, kBlock>(pixels, problem.transformed_taps() + start, problem.columns(),
                                 channels.count, sums);
      const Span results{(image * sizes.out_height + y) * sizes.out_width + x,
                         op::min<i64>(kStrip, sizes.out_width - x)};
      finish<Problem>(&problem, 0, results, channels, sums, kBlock);
    }
  }
}

}  // namespace host

template <Window kWindow, typename Problem>
void convolve_depthwise(const Problem& problem, const Images& sizes) {
  const i64 rows = sizes.images * sizes.out_height;
  const i64 work = rows * sizes.out_width * problem.columns() * kWindow.height * kWindow.width;
  share_among_threads(rows, work, [=](i64 first, i64 end) GRAPHC_LOOP {
    for (i64 row = first; row < end; ++row) {
      const i64 image = row / sizes.out_height;
      if constexpr (sizeof(typename Problem::Element) == 1) {
        host::convolve_row<kWindow, typename Problem::Element>(problem, sizes, image,
                                                               row % sizes.out_height);
      } else {
        host::convolve_row<kWindow, float>(problem, sizes, image, row % sizes.out_height);
      }
    }
  });
}

}  // namespace graphc
