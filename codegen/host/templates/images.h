// The sizes of a convolution on the host. One along a single axis has images of one row. Its
// Problem's A has a line of channels for each input pixel, and `finish` counts output pixels.
#pragma once

#include "graphc/problem.h"

namespace graphc {

struct Window {
  int height, width;
  int row_stride, stride;
  int row_dilation, dilation;
  int group;  // the input channels that a result needs
};

struct Images {
  i64 images;
  i64 height, width, channels;
  i64 top, left;  // padding
  i64 out_height, out_width;
};

}  // namespace graphc
