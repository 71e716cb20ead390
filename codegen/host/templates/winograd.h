// Convolutions of stride 1 by Winograd's algorithm, on the host.
#pragma once

#include "graphc/images.h"

namespace graphc {

struct Tile {
  int height, width;  // in results: 2x2, 4x4 or 1x4
  i64 lines;          // of a band, that a row of tiles covers
};

namespace host {

// In these functions, neighbouring pixels are the window's dilation apart.
struct Winograd : Images {
  Window window;
  Tile tile;
  const void* problem;
  i64 columns;
  const float* taps;    // [columns, height, width, channels]
  const float* panels;  // the transformed taps of each position in a tile
  void (*locate)(const void* problem, Span pixels, i64 channels, const float** to, float* spare);
  Finish finish;
};

void solve(const Winograd& convolution, Band band);

template <typename Problem, int kApart>
void locate_pixels(const void* problem, Span pixels, i64 channels, const float** to, float* spare) {
  constexpr Operand kPixels = operand<ReadA, Problem>();
  if constexpr (kApart == 1) return kPixels.locate(problem, 0, pixels, {0, channels}, to, spare);
  for (i64 i = 0; i < pixels.count; ++i) {
    kPixels.locate(problem, 0, {pixels.first + i * kApart, 1}, {0, channels}, to + i,
                   spare + i * channels);
  }
}

}  // namespace host

template <Window kWindow, Tile kTile, typename Problem>
void convolve(const Problem& problem, const Images& sizes, Band band = {}) {
  host::solve(
      host::Winograd{sizes, kWindow, kTile, &problem, problem.columns(), problem.taps(),
                     problem.transformed_taps(), host::locate_pixels<Problem, kWindow.dilation>,
                     host::finish<Problem, float, kWindow.dilation>},
      band);
}

}  // namespace graphc
