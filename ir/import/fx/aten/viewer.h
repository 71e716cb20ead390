// Makes views of one tensor, and checks that they stay inside it. Axes are in [0, rank).
#pragma once

#include <vector>

#include "ir/import/fx/call.h"

namespace graphc::fx {

class Viewer {
 public:
  Viewer(Call& c, TensorId id) : c_(c), id_(id), shape_(c.memory.type(id).shape) {}
  explicit Viewer(Call& c) : Viewer(c, c.self_id()) {}

  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int axis(Call::Key key) const { return normalize_axis(c_.integer(key), rank()); }

  TensorId permute(const std::vector<int>& order) const;
  TensorId transpose(int first, int second) const;
  // The caller keeps the elements in range.
  TensorId narrow(int axis, Size start, Size length, Size step = 1) const;
  // Python's x[start:end:step], for a positive step.
  TensorId slice(int axis, Size start, Size end, Size step = 1) const;
  TensorId select(int axis, Size index) const;
  List split(int axis, const Shape& lengths) const;
  TensorId diagonal(Size offset, int first, int second) const;
  // -1 keeps a size.
  TensorId expand(Shape shape) const;
  // One size may be -1.
  TensorId view(const Shape& shape) const;
  // A view where the strides allow one, and otherwise a copy.
  Object reshape(const Shape& requested) const;

 private:
  Call& c_;
  TensorId id_;
  Shape shape_;
};

}  // namespace graphc::fx
