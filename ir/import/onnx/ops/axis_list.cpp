#include "ir/import/onnx/ops/axis_list.h"

#include "core/support/error.h"

namespace graphc::onnx {

AxisList::AxisList(Builder& b, const Shape& axes, int rank) : b_(b), rank_(rank) {
  if (std::ssize(axes) > rank) {
    throw InputError("{} axes are listed for a tensor that has {}", axes.size(), rank);
  }
  for (const Size axis : axes) {
    const Size from_front =
        axis.is_constant() ? normalize_axis(axis.value(), rank) : mod(axis, rank);
    for (const Size earlier : axes_) {
      b.require(1 - is_equal(earlier, from_front), "an axis must not be listed twice");
    }
    axes_.push_back(from_front);
  }
}

std::optional<AxisList> AxisList::of(Builder& b, const Call& n, size_t input, int rank) {
  const std::optional<Shape> axes = n.list("axes", input, {-rank, rank - 1});
  if (!axes) return std::nullopt;
  return AxisList(b, *axes, rank);
}

AxisList AxisList::first(Builder& b, size_t count, int rank) {
  Shape axes;
  for (size_t axis = 0; axis < count; ++axis) axes.emplace_back(static_cast<int64_t>(axis));
  return {b, axes, rank};
}

std::optional<std::vector<int>> AxisList::fixed() const {
  const auto values = constant_sizes(axes_);
  if (!values) return std::nullopt;
  return std::vector<int>(values->begin(), values->end());
}

Size AxisList::contains(int axis) const {
  if (count() == rank_) return 1;
  Size listed = 0;
  for (const Size entry : axes_) listed = max(listed, is_equal(entry, axis));
  return listed;
}

Shape AxisList::spread(const Shape& values, Size fallback) const {
  if (values.size() != axes_.size()) {
    throw InputError("there are {} values for {} axes", values.size(), axes_.size());
  }
  Shape result;
  for (int axis = 0; axis < rank_; ++axis) {
    Size value = (1 - contains(axis)) * fallback;
    for (size_t i = 0; i < axes_.size(); ++i) value += is_equal(axes_[i], axis) * values[i];
    result.push_back(value);
  }
  return settled(result, {});
}

Shape AxisList::settled(const Shape& sizes, Range range) const {
  return fixed() ? sizes : as_symbols(b_, sizes, range);
}

Size AxisList::is_kept_at(int axis, int position) const {
  if (axis < position || axis - position > count()) return 0;
  Size listed_before = 0;
  for (const Size entry : axes_) listed_before += is_less(entry, axis);
  return min(1 - contains(axis), is_equal(listed_before, axis - position));
}

Shape AxisList::removed_from(const Shape& shape) const {
  Shape result(rank_ - count(), 0);
  for (int position = 0; position < std::ssize(result); ++position) {
    for (int axis = 0; axis < rank_; ++axis) {
      result[position] += is_kept_at(axis, position) * shape[axis];
    }
  }
  return settled(result, {0, kUnbounded});
}

Shape AxisList::inserted_into(const Shape& shape) const {
  Shape result;
  for (int axis = 0; axis < rank_; ++axis) {
    Size size = contains(axis);
    for (int position = 0; position < std::ssize(shape); ++position) {
      size += is_kept_at(axis, position) * shape[position];
    }
    result.push_back(size);
  }
  return settled(result, {0, kUnbounded});
}

Shape as_symbols(Builder& b, Shape sizes, Range range) {
  const Value values = b.size_vector(sizes);
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    if (sizes[i].is_constant() || sizes[i].is_symbol()) continue;
    sizes[i] = b.fresh_symbol("size", range);
    b.append(Op::kReadSize, {values}, {}, attr::ReadSize{sizes[i], i, "a size"});
  }
  return sizes;
}

Shape around_axis(Builder& b, const Shape& shape, Size axis) {
  const int rank = static_cast<int>(shape.size());
  axis = mod(axis, rank);
  Shape parts = {1, 0, 1};
  for (int i = 0; i < rank; ++i) {
    parts[0] *= select(is_less(i, axis), shape[i], 1);
    parts[1] += is_equal(i, axis) * shape[i];
    parts[2] *= select(is_less(axis, i), shape[i], 1);
  }
  return axis.is_constant() ? parts : as_symbols(b, parts);
}

}  // namespace graphc::onnx
