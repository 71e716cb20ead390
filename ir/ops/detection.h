// The operators of object detectors.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

struct RoiAlign {
  Shape bins;  // rows and columns
  double scale = 1;
  bool half_pixel = true;  // otherwise a region is at least one pixel wide
  attr::PoolRegions pool;
};
// x[N, C, H, W] to [R, C, rows, columns]. A region is (left, top, right, bottom).
Value roi_align(Builder& b, Value x, Value regions, Value images, const RoiAlign& options);

// The image, class and position of each kept box: i64 [count, 3]. The operands are as for
// Op::kSuppress, but of any float type, and a class keeps at most `limit`.
Value non_max_suppression(Builder& b, Value boxes, Value scores, Value candidates,
                          Value most_overlap, Size limit);

}  // namespace graphc::ops
