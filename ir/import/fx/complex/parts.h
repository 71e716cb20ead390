// A complex tensor is a real one with a last axis of 2, so the IR knows nothing of them.
// Lowerings compute on its two parts.
#pragma once

#include "ir/import/fx/call.h"

namespace graphc::fx {

struct Parts {
  Value real;
  Value imaginary;  // none for a real tensor
};

template <typename Function>
Parts each_part(const Parts& z, const Function& function) {
  const Value real = function(z.real);
  return {real, z.imaginary ? function(z.imaginary) : Value{}};
}

// Whether it is, or holds, a complex tensor, number or type.
bool is_complex(const Object& object);

// A view of part 0 or 1.
TensorId part_of(Call& c, Complex z, int part);
// The same of any tensor or number, and of each item of a list. A real one's part 1 is zeros.
Object part_of(Call& c, const Object& object, int part);
// Of a tensor, complex or not.
Parts parts_of(Call& c, const Object& tensor);
// With zeros for a missing part.
Parts completed(Builder& b, const Parts& z);
// The parts along a new last axis, whose size is 1 for a real tensor.
Value stacked(Builder& b, const Parts& z);
// A new tensor.
Complex joined(Call& c, const Parts& z);

Parts multiply(Builder& b, const Parts& x, const Parts& y);
Parts divide(Builder& b, const Parts& x, const Parts& y);
Value magnitude(Builder& b, const Parts& z);
Value angle(Builder& b, const Parts& z);
Parts from_polar(Builder& b, Value radius, Value angle);

}  // namespace graphc::fx
