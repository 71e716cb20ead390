#include "ir/import/fx/aten/viewer.h"

#include <numeric>

#include "core/support/error.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

// An open slice ends at the largest integer, which no arithmetic survives.
constexpr int64_t kOpenBound = int64_t{1} << 48;

Size clamped(Size bound, Size size) {
  if (bound.constant().value_or(0) >= kOpenBound) return size;
  if (bound.constant().value_or(0) <= -kOpenBound) return 0;
  return select(is_less(bound, 0), max(bound + size, 0), min(bound, size));
}

}  // namespace

TensorId Viewer::permute(const std::vector<int>& order) const {
  if (order.size() != shape_.size()) throw InputError("the order must name all {} axes", rank());
  Shape shape;
  shape.reserve(order.size());
  for (const int axis : order) shape.push_back(shape_[axis]);
  return c_.memory.view(id_, shape, [order](const Shape& at) {
    Shape source(at.size());
    for (size_t i = 0; i < at.size(); ++i) source[order[i]] = at[i];
    return source;
  });
}

TensorId Viewer::transpose(int first, int second) const {
  std::vector<int> order = row_major_order(rank());
  if (first != second) std::swap(order[first], order[second]);
  return permute(order);
}

TensorId Viewer::narrow(int axis, Size start, Size length, Size step) const {
  Shape shape = shape_;
  shape[axis] = length;
  return c_.memory.view(id_, shape, [=](Shape at) {
    at[axis] = start + at[axis] * step;
    return at;
  });
}

TensorId Viewer::slice(int axis, Size start, Size end, Size step) const {
  c_.b.require(is_less(0, step), "a slice's step must be positive");
  const Size first = clamped(start, shape_[axis]);
  const Size length = max(ceil_div(clamped(end, shape_[axis]) - first, step), 0);
  // A start that needed clamping leaves nothing to read, so the plain one indexes as well.
  const bool is_plain = start.range().min >= 0 && start.constant().value_or(0) < kOpenBound;
  return narrow(axis, is_plain ? start : first, length, step);
}

TensorId Viewer::select(int axis, Size index) const {
  const Size size = shape_[axis];
  c_.b.require(
      is_less_equal(-size, index) * is_less(index, size),
      fmt::format("index {} is outside an axis of size {}", index.to_string(), size.to_string()));
  const Size position = index + size * is_less(index, 0);
  Shape shape = shape_;
  shape.erase(shape.begin() + axis);
  return c_.memory.view(id_, shape, [=](Shape at) {
    at.insert(at.begin() + axis, position);
    return at;
  });
}

List Viewer::split(int axis, const Shape& lengths) const {
  c_.b.unify(std::accumulate(lengths.begin(), lengths.end(), Size(0)), shape_[axis],
             "the pieces' total length and the split axis");
  List pieces;
  Size start = 0;
  for (const Size length : lengths) {
    c_.b.require(is_less_equal(0, length), "a piece's length must not be negative");
    pieces.emplace_back(narrow(axis, start, length));
    start += length;
  }
  return pieces;
}

TensorId Viewer::diagonal(Size offset, int first, int second) const {
  if (first == second) throw InputError("a diagonal needs two different axes");
  const Size down = max(-offset, 0);
  const Size right = max(offset, 0);
  Shape shape;
  for (int axis = 0; axis < rank(); ++axis) {
    if (axis != first && axis != second) shape.push_back(shape_[axis]);
  }
  shape.push_back(max(min(shape_[first] - down, shape_[second] - right), 0));
  return c_.memory.view(id_, shape, [=](const Shape& at) {
    Shape source;
    for (int axis = 0, kept = 0; axis <= std::ssize(at); ++axis) {
      source.push_back(axis == first    ? at.back() + down
                       : axis == second ? at.back() + right
                                        : at[kept++]);
    }
    return source;
  });
}

TensorId Viewer::expand(Shape shape) const {
  if (shape.size() < shape_.size()) throw InputError("expanding cannot remove an axis");
  const size_t added = shape.size() - shape_.size();
  Shape follows;  // 1 for an axis that is kept, and 0 for one that is repeated
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    Size& size = shape[added + axis];
    const Size own = shape_[axis];
    if (size == -1) size = own;
    c_.b.require(
        max(is_equal(own, size), is_equal(own, 1)),
        fmt::format("cannot expand a size of {} to {}", own.to_string(), size.to_string()));
    follows.push_back(own == size ? Size(1) : 1 - is_equal(own, 1));
  }
  for (const Size size : shape) c_.b.require(is_less_equal(0, size), "a size must not be negative");
  return c_.memory.view(id_, shape, [=](const Shape& at) {
    Shape source = follows;
    for (size_t axis = 0; axis < source.size(); ++axis) source[axis] *= at[added + axis];
    return source;
  });
}

TensorId Viewer::view(const Shape& shape) const {
  return c_.memory.reshape(id_, ops::inferred_shape(shape, product(shape_)));
}

Object Viewer::reshape(const Shape& requested) const {
  const Shape shape = ops::inferred_shape(requested, product(shape_));
  if (reshaped_strides(shape_, c_.memory.strides(id_), shape)) return view(shape);
  return c_.b.reshape(c_.memory.read(id_), shape);
}

}  // namespace graphc::fx
