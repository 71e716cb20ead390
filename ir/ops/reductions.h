// Composite reductions. Axes may be negative, and an empty list reduces nothing. Statistics of
// 16-bit floats are computed in f32; results have x's type unless stated.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// first, first + 1, ... rank - 1
std::vector<int> axes_from(int first, int rank);
// How many elements a reduction over `axes` combines.
Size reduced_count(Value x, const std::vector<int>& axes);

Value mean(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes);
// Divides by the count less `correction`.
Value variance(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes,
               double correction = 0);
Value log_sum_exp(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes);
// Any order: 0 counts nonzeros, and the infinities give the largest or smallest magnitude.
Value norm(Builder& b, Value x, double order, const std::vector<int>& axes, bool keep_axes);
// These two take any type and give bool.
Value any(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes);
Value all(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes);

// The i64 position of the largest (kMax) or smallest (kMin) element. A NaN wins.
Value arg_extreme(Builder& b, Op combiner, Value x, int axis, bool keep_axis,
                  bool last_of_ties = false);

Value softmax(Builder& b, Value x, int axis);
Value log_softmax(Builder& b, Value x, int axis);

// A running sum, product, minimum or maximum.
Value cumulative(Builder& b, Op combiner, Value x, int axis, bool exclusive = false,
                 bool reverse = false);

}  // namespace graphc::ops
