// PyTorch's strides. graphc chooses its own layouts, but follows these to know which operators
// alias their input and which copy it.
#pragma once

#include <optional>
#include <vector>

#include "core/size/size.h"

namespace graphc::fx {

using Strides = std::vector<Size>;
// Axes from the outermost to the innermost.
using AxisOrder = std::vector<int>;

AxisOrder row_major_order(int rank);
AxisOrder channels_last_order(int rank);
AxisOrder order_of(const Shape& shape, const Strides& strides);

Strides dense_strides(const Shape& shape, const AxisOrder& order);
Strides row_major_strides(const Shape& shape);
// Axes of size 1 may have any stride.
bool is_dense(const Shape& shape, const Strides& strides, const AxisOrder& order);

// The strides with which the same elements have the shape `target`, if there are any.
std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides,
                                        const Shape& target);

}  // namespace graphc::fx
