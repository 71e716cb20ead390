// Normalization layers. `scale` and `bias` may be none, and of any float type. 16-bit floats are
// normalized in f32, and the result has x's type.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// The statistics are in widened(x's type).
struct Normalized {
  Value result;
  Value mean;
  Value variance;
  Value inverse_deviation;
};

// Over `first_axis` and all later ones, which the statistics keep with size 1. `scale` and `bias`
// broadcast against x.
Normalized layer_norm(Builder& b, Value x, int first_axis, Value scale, Value bias, double epsilon);
// The same without centring: `mean` is none, and `variance` is the mean square.
Normalized rms_norm(Builder& b, Value x, int first_axis, Value scale, double epsilon);

// The rest take x[N, C, ...], with vectors of C elements.
// Statistics are [N, groups]. Instance normalization has one group for each channel.
Normalized group_norm(Builder& b, Value x, Size groups, Value scale, Value bias, double epsilon);
// Inference: one multiplication and one addition, whose factors follow from the weights alone.
Value batch_norm(Builder& b, Value x, Value scale, Value bias, Value mean, Value variance,
                 double epsilon);
// Training: normalizes with the batch's own statistics, which are [C].
Normalized batch_norm_training(Builder& b, Value x, Value scale, Value bias, double epsilon);

// A vector as a tensor of the given rank that broadcasts along `axis`.
Value along_axis(Builder& b, Value vector, int axis, int rank);

}  // namespace graphc::ops
