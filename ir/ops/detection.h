// The operators of object detectors.
#pragma once

#include "ir/builder/builder.h"
#include "ir/ops/window.h"

namespace graphc::ops {

struct RoiAlign {
  Shape bins;  // rows and columns
  double scale = 1;
  bool half_pixel = true;  // otherwise a region is at least one pixel wide
  attr::PoolRegions pool;
};
// x[N, C, H, W] to [R, C, rows, columns]. A region is (left, top, right, bottom).
Value roi_align(Builder& b, Value x, Value regions, Value images, const RoiAlign& options);

// The largest pixel of each bin. A box is (image, left, top, right, bottom), and is rounded to
// pixels.
Value roi_pool(Builder& b, Value x, Value boxes, const Shape& bins, double scale);

struct Deformation {
  Value offsets;  // [N, groups * taps * spatial axes, output...]
  Value mask;     // [N, groups * taps, output...], or none
  Size groups;    // of channels that move together
};
// As convolution(), with a window that has its defaults written out.
Value deformable_convolution(Builder& b, Value x, Value weight, Value bias, const Window& window,
                             Size groups, const Deformation& deformation);

// The image, class and position of each kept box: i64 [count, 3]. The operands are as for
// Op::kSuppress, but of any float type, and a class keeps at most `limit`.
Value non_max_suppression(Builder& b, Value boxes, Value scores, Value candidates,
                          Value most_overlap, Size limit);

}  // namespace graphc::ops
