// Index arithmetic for views: between coordinates and row-major positions.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/size/size.h"
#include "ir/graph.h"

namespace graphc {

// The index symbols i0, i1, ... of a shape. An axis of size 1 has the coordinate 0.
std::vector<Size> coordinates(const Shape& shape);

Size linearize(std::span<const Size> coordinates, const Shape& shape);
std::vector<Size> delinearize(Size position, const Shape& shape);

// The value of `expression`, written over coordinates(shape), at a row-major `position`.
Size apply_index_map(Size expression, const Shape& shape, Size position);

// expression == offset + sum of strides[k] * coordinate k. An axis of size 1 has stride 0.
struct Strided {
  Size offset;
  std::vector<Size> strides;
};
std::optional<Strided> as_strided(Size expression, const Shape& shape);

// Whether the node is a view that keeps every element at its position.
bool is_reshape(const Node& node);
// Whether the node is a view that provably reads no element twice.
bool is_injective_view(const Node& node);

}  // namespace graphc
