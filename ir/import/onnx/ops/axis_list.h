// Axes that may arrive only when the model runs. The rank is known, so "is this axis listed?" is a
// size that is 0 or 1, and every shape that follows from the list is a size expression.
#pragma once

#include <optional>
#include <vector>

#include "ir/import/onnx/call.h"

namespace graphc::onnx {

class AxisList {
 public:
  AxisList(Builder& b, const Shape& axes, int rank);
  // From the attribute "axes" or the given input; nothing if the node has neither.
  static std::optional<AxisList> of(Builder& b, const Call& n, size_t input, int rank);
  static AxisList first(Builder& b, size_t count, int rank);

  int count() const { return static_cast<int>(axes_.size()); }
  // The axes, counted from the front, if they are constants.
  std::optional<std::vector<int>> fixed() const;
  Size contains(int axis) const;
  // Given one value for each listed axis, gives one for each axis of the tensor.
  Shape spread(const Shape& values, Size fallback) const;

  Shape removed_from(const Shape& shape) const;
  // The shape that has size 1 on the listed axes, and `shape` on the others.
  Shape inserted_into(const Shape& shape) const;

 private:
  // Whether `axis` is unlisted, and the `position`-th such axis.
  Size is_kept_at(int axis, int position) const;

  Shape settled(const Shape& sizes, Range range) const;

  Builder& b_;
  Shape axes_;
  int rank_;
};

// A symbol for each of the sizes that is not a constant. A size that depends on a run-time axis is
// a long sum, and products of such sums would grow exponentially with the rank.
Shape as_symbols(Builder& b, Shape sizes, Range range = {0, kUnbounded});

// The shape as [before, size, after] around an axis that is a size.
Shape around_axis(Builder& b, const Shape& shape, Size axis);

}  // namespace graphc::onnx
