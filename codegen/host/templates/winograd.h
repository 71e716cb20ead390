// 3x3 convolutions of stride 1 by Winograd's algorithm, on the host. The Problem's A has a line of
// channels for each input pixel, and `finish` counts output pixels.
#pragma once

#include "graphc/problem.h"

namespace graphc {

struct Convolution {
  int tile;  // results along each side: 2 or 4
  i64 images;
  i64 height, width, channels;
  i64 top, left;  // padding
  i64 out_height, out_width;
};

namespace host {

struct Winograd : Convolution {
  const void* problem;
  i64 columns;
  const float* taps;    // [columns, 3, 3, channels]
  const float* panels;  // the transformed taps of each position in a tile
  Operand pixels;
  Finish finish;
};

void solve(const Winograd& convolution);

}  // namespace host

template <typename Problem>
void convolve(const Problem& problem, const Convolution& sizes) {
  host::solve(host::Winograd{sizes, &problem, problem.columns(), problem.taps(),
                             problem.transformed_taps(), host::operand<host::ReadA, Problem>(),
                             host::finish<Problem>});
}

}  // namespace graphc
