// Fourier transforms. A complex tensor is a real one with a last axis of 2.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// cos(2 pi * quarters / (4 * length)), with exact zeros.
Value cosine_of_quarters(Builder& b, const Shape& shape, const IndexFormula& quarters, Size length,
                         DType dtype);

// An inverse transform divides by the length.
struct FourierTransform {
  Size length;
  bool inverse = false;
  bool onesided = false;

  bool gives_reals() const { return inverse && onesided; }
  Size half() const { return floor_div(length, 2) + 1; }
  Size outputs() const { return onesided && !inverse ? half() : length; }
};

// x[..., samples, 1 or 2] to [..., outputs, 1 or 2]. Missing samples are zeros.
Value fourier_transform(Builder& b, Value x, const FourierTransform& transform);

// Of frames that start `step` apart, each times the window if there is one: x[batch, samples, 1 or
// 2] to [batch, frames, outputs, 2].
Value short_time_transform(Builder& b, Value x, Value window, Size step,
                           const FourierTransform& transform);

// Adds up frames[..., count, length] that start `step` apart: [..., (count - 1) * step + length].
Value overlap_add(Builder& b, Value frames, Size step);

}  // namespace graphc::ops
