// Convolution and pooling over any number of spatial axes, for channels-first tensors
// [N, C, spatial...]. The work is done channels-last, between two transposes that a pass cancels.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// How a window slides. Each list has one entry for each spatial axis, or is empty for the default.
struct Window {
  std::vector<int64_t> strides;    // 1
  std::vector<int64_t> dilations;  // 1
  std::vector<Size> low_pads;      // 0
  std::vector<Size> high_pads;     // 0

  // With the defaults written out. Throws InputError for a list that does not fit.
  Window completed(int spatial_axes) const;
};

Value channels_last(Builder& b, Value x);
Value channels_first(Builder& b, Value x);

// weight[O, C/groups, kernel...]. `bias` may be none.
Value convolution(Builder& b, Value x, Value weight, Value bias, const Window& window,
                  int64_t groups);
// weight[C, O/groups, kernel...]. The pads crop the full result, and negative ones extend it: give
// PyTorch's output_padding by subtracting it from the high pads.
Value transposed_convolution(Builder& b, Value x, Value weight, Value bias, const Window& window,
                             int64_t groups);

struct Pooling {
  Shape kernel;
  Window window;
  bool ceil_mode = false;  // a last window may overhang, if it starts before the high padding
};

Value max_pool(Builder& b, Value x, const Pooling& pooling);
// Where each maximum lies, as an i64 row-major position within its own channel's spatial axes.
Value max_pool_positions(Builder& b, Value x, const Pooling& pooling);
Value sum_pool(Builder& b, Value x, const Pooling& pooling);
// The overhang of ceil_mode never counts.
Value average_pool(Builder& b, Value x, const Pooling& pooling, bool count_padding);

// PyTorch's adaptive pooling of the last output.size() axes.
Value adaptive_average_pool(Builder& b, Value x, const Shape& output);
Value adaptive_max_pool(Builder& b, Value x, const Shape& output);

// x[N, C, spatial...] as columns [N, C * kernel elements, windows], and the sum that undoes it.
Value image_to_columns(Builder& b, Value x, const Shape& kernel, const Window& window);
Value columns_to_image(Builder& b, Value columns, const Shape& image, const Shape& kernel,
                       const Window& window);

}  // namespace graphc::ops
