// Convolutions of narrow groups on the host, depthwise ones among them. A vector holds neighbouring
// channels of the result. The transformed taps are floats, [height, width, group, channels].
//
// A strip of neighbouring results shares its inputs, so each is loaded, and widened if it is a
// byte, once for all the taps of a row. Padding is a pointer to zeros, and costs no branch.
#pragma once

#include "graphc/images.h"
#include "graphc/tiles.h"

namespace graphc {
namespace host {

// Its sums, this many taps and an input fit in 16 registers.
inline constexpr int kStrip = 7;
inline constexpr int kTapsAtOnce = 7;

// The inputs of one row of taps. Where the taps lie so far apart that they share none, each has a
// run of its own, and the gaps between the runs are left out.
template <Window kWindow>
struct StripInputs {
  static constexpr int kOfTap = (kStrip - 1) * kWindow.stride + 1;
  static constexpr int kTapStep = op::min(kWindow.dilation, kOfTap);
  static constexpr int kCount = kOfTap + (kWindow.width - 1) * kTapStep;
  static constexpr int kRuns = kTapStep < kWindow.dilation ? kWindow.width : 1;
  static constexpr int kOfRun = kCount / kRuns;
};

// For each lane from channel `c` on, one member of its group.
template <int kGroupSize, typename T>
GRAPHC_INLINE Floats load_members(const T* pixel, i64 c, int member) {
  if constexpr (kGroupSize >= kLanes) {
    return float(pixel[c / kGroupSize * kGroupSize + member]) - Floats{};
  } else {
    const Floats all = __builtin_convertvector(load_widened<kLanes>(pixel + c).lanes, Floats);
    if constexpr (kGroupSize == 1) return all;
    Floats chosen;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane)
      chosen[lane] = all[lane / kGroupSize * kGroupSize + member];
    return chosen;
  }
}

// Adds the products of one row of taps with one member of each group.
template <Window kWindow, typename T>
GRAPHC_INLINE void add_row(const T* const* pixels, i64 c, int member, const float* taps,
                           i64 tap_stride, Floats (&totals)[kStrip]) {
  using Inputs = StripInputs<kWindow>;
#pragma GCC unroll 16
  for (int first = 0; first < kWindow.width; first += kTapsAtOnce) {
    const int count = op::min(kTapsAtOnce, kWindow.width - first);
    Floats row[kTapsAtOnce];
#pragma GCC unroll 8
    for (int x = 0; x < count; ++x) row[x] = load_floats(taps + (first + x) * tap_stride);
#pragma GCC unroll 256
    for (int at = 0; at < Inputs::kOfTap + (count - 1) * Inputs::kTapStep; ++at) {
      const Floats input =
          load_members<kWindow.group>(pixels[first * Inputs::kTapStep + at], c, member);
#pragma GCC unroll 8
      for (int x = 0; x < count; ++x) {
        const int start = at - x * Inputs::kTapStep;
        if (start < 0 || start % kWindow.stride != 0 || start >= Inputs::kOfTap) continue;
        Floats& total = totals[start / kWindow.stride];
        total = multiply_add(input, row[x], total);
      }
    }
  }
}

template <typename Problem>
GRAPHC_INLINE void finish_vector(const Problem& problem, i64 m, i64 n, Floats sums) {
  constexpr int kStep = Problem::kOutVector;
  if constexpr (kStep == kLanes) {
    problem.finish(0, m, n, {sums});
  } else {
    for (int lane = 0; lane < kLanes; lane += kStep) {
      problem.finish(0, m, n + lane, load<kStep>(reinterpret_cast<const float*>(&sums) + lane));
    }
  }
}

// `pixels` points at the strip's inputs, row after row. The last vector may overlap the one before.
template <Window kWindow, typename T, typename Problem>
GRAPHC_INLINE void solve_strip(const Problem& problem, const T* const* pixels, Span results,
                               Span channels) {
  constexpr int kInputs = StripInputs<kWindow>::kCount;
  // A member is a constant only where that makes a shuffle of it.
  constexpr int kUnrolled = kWindow.group < kLanes ? kWindow.group : 1;
  const i64 columns = problem.columns();
  for (i64 next = 0; next < channels.count; next += kLanes) {
    const i64 c = op::min(next, channels.count - kLanes);
    const float* taps = problem.transformed_taps() + channels.first + c;
    Floats totals[kStrip] = {};
#pragma GCC unroll 1
    for (int y = 0; y < kWindow.height; ++y) {
#pragma GCC unroll 1
      for (int first = 0; first < kWindow.group; first += kUnrolled) {
#pragma GCC unroll 8
        for (int i = 0; i < kUnrolled; ++i) {
          const int member = kUnrolled > 1 ? i : first;
          add_row<kWindow>(pixels + y * kInputs, c, member,
                           taps + (y * kWindow.width * kWindow.group + member) * columns,
                           kWindow.group * columns, totals);
        }
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kStrip; ++i) {
      if (i < results.count)
        finish_vector(problem, results.first + i, channels.first + c, totals[i]);
    }
  }
}

// Bytes are widened as they are loaded. Anything else is copied to floats first.
template <typename Element>
auto held_element() {
  if constexpr (sizeof(Element) == 1) {
    return Element{};
  } else {
    return 0.f;
  }
}

// `results` counts pixels. A copy in a parameter lets the compiler trust the Problem's pointers.
template <Window kWindow, typename Problem>
[[gnu::noinline]] void convolve_pixels(const Problem problem, const Images sizes, Span results) {
  using Inputs = StripInputs<kWindow>;
  using Element = typename Problem::Element;
  using T = decltype(held_element<Element>());
  constexpr OperandOf<T> kPixels = operand<ReadA, Problem, false, T>();
  constexpr bool kIsInPlace =
      Problem::kAInMemory && Problem::kARun == 0 && sizeof(Element) == sizeof(T);
  // In channels. The copies of a large window must still fit on the stack.
  constexpr int kCopied = kWindow.height * Inputs::kCount > 256 ? op::max(kWindow.group, 16) : 64;
  constexpr int kBlock = kIsInPlace ? 2 * kLongestLine : kCopied;
  alignas(64) T spare[kIsInPlace ? 1 : kWindow.height * Inputs::kCount * kBlock];
  const T* pixels[kWindow.height * Inputs::kCount];
  i64 x = results.first % sizes.out_width;
  i64 y = results.first / sizes.out_width % sizes.out_height;
  i64 image = results.first / sizes.out_width / sizes.out_height;
  for (Span strip = {results.first, 0}; strip.end() < results.end();) {
    strip = span_at(strip.end(), op::min<i64>(kStrip, sizes.out_width - x), results.end());
    // A short strip reads only what its results need.
    const i64 needed = Inputs::kOfRun - (kStrip - strip.count) * kWindow.stride;
    for (i64 next = 0; next < problem.columns(); next += kBlock) {
      const i64 start = op::min(next, problem.columns() - 16);
      const Span channels{start, op::min<i64>(kBlock, problem.columns() - start)};
      for (int run = 0; run < kWindow.height * Inputs::kRuns; ++run) {
        const i64 row =
            y * kWindow.row_stride + run / Inputs::kRuns * kWindow.row_dilation - sizes.top;
        const i64 left = x * kWindow.stride + run % Inputs::kRuns * kWindow.dilation - sizes.left;
        const i64 first = op::max<i64>(left, 0);
        const i64 count = op::min(left + needed, sizes.width) - first;
        const bool is_inside = row >= 0 && row < sizes.height && count > 0;
        const i64 origin = (image * sizes.height + row) * sizes.width;
        const T** own = pixels + run * Inputs::kOfRun;
        T* const own_spare = spare + (kIsInPlace ? 0 : run * Inputs::kOfRun * kBlock);
        if (kIsInPlace && is_inside && count == Inputs::kOfRun) {
          kPixels.locate(&problem, 0, {origin + left, Inputs::kOfRun}, channels, own, own_spare);
          continue;
        }
        for (int at = 0; at < Inputs::kOfRun; ++at) own[at] = reinterpret_cast<const T*>(kZeros);
        if (!is_inside) continue;
        kPixels.locate(&problem, 0, {origin + first, count}, channels, own + (first - left),
                       own_spare);
      }
      solve_strip<kWindow>(problem, pixels, strip, channels);
    }
    if ((x += strip.count) < sizes.out_width) continue;
    x = 0;
    if (++y == sizes.out_height) y = 0, ++image;
  }
}

}  // namespace host

template <Window kWindow, typename Problem>
void convolve_depthwise(const Problem& problem, const Images& sizes, Band band = {}) {
  const i64 pixels = sizes.images * sizes.out_height * sizes.out_width;
  const i64 work = pixels * problem.columns() * kWindow.height * kWindow.width * kWindow.group;
  const auto convolve = [&](i64 first, i64 end) {
    host::convolve_pixels<kWindow>(problem, sizes, {first, end - first});
  };
  share_among_threads(pixels, work, convolve, band);
}

}  // namespace graphc
