// Evaluates an index map for many elements at once, so that walking the expression costs nothing
// for each element.
#pragma once

#include <unordered_map>

#include "core/size/terms.h"
#include "ir/eval/operators.h"

namespace graphc::eval {

class IndexValues {
 public:
  // The expression may mention the coordinates of `shape`, and nothing else.
  IndexValues(Size expression, Extents shape);

  // Its values at the next `count` elements, in row-major order.
  Extents next(int64_t count);

 private:
  Extents values_of(Size size, int64_t count);
  const Extents& values_of(const SizeAtom& atom, int64_t count);

  Size expression_;
  Extents shape_;
  std::vector<Size> coordinates_;
  Extents at_;
  std::unordered_map<Size, Extents> atoms_;  // for the current elements
};

}  // namespace graphc::eval
