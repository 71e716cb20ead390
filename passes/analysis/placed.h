// A value as the elements of another, past the views between them.
#pragma once

#include "ir/builder/builder.h"

namespace graphc {

struct Placed {
  Value source;   // no view
  Shape shape;    // in which it is seen
  Size position;  // in the source, over coordinates(shape)

  explicit Placed(Value value);

  // The operand of an elementwise source, seen in the same shape.
  Placed operand(size_t which) const;
  // Past the casts that change no number.
  Placed uncast() const;
  bool varies_along(int axis) const;

  // A view in a new shape. `at` gives the coordinates in `shape` of each of its elements.
  Value seen_as(Builder& builder, Shape new_shape, const CoordinateMap& at) const;
  Value whole(Builder& builder) const;
  // With a size of 1 along each axis that it does not vary along.
  Value compact(Builder& builder) const;

 private:
  void skip_views();
};

}  // namespace graphc
