#include "ir/import/fx/complex/parts.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/aten/viewer.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

// A number's parts over the larger of them, so that their squares neither overflow nor vanish.
struct Scaled {
  Parts unit;
  Value scale;
  Value norm;  // the sum of the squares of `unit`
};

Scaled scaled(Builder& b, const Parts& z) {
  const Value larger = b.max(b.unary(Op::kAbs, z.real), b.unary(Op::kAbs, z.imaginary));
  const Value is_ordinary = b.binary(Op::kAnd, b.less(0, larger), ops::is_finite(b, larger));
  const Value scale = b.select(is_ordinary, larger, 1);
  const Parts unit = each_part(z, [&](Value x) { return b.div(x, scale); });
  const Value real_square = ops::square(b, unit.real);
  return {unit, scale, b.add(real_square, ops::square(b, unit.imaginary))};
}

}  // namespace

bool is_complex(const Object& object) {
  if (const auto* items = object.get<List>()) return std::ranges::any_of(*items, is_complex);
  return object.is<Complex>() || object.is<ComplexNumber>() || object.is<ComplexType>();
}

TensorId part_of(Call& c, Complex z, int part) {
  const Viewer pairs(c, z.pairs);
  return pairs.select(pairs.rank() - 1, part);
}

Object part_of(Call& c, const Object& object, int part) {
  if (const auto* z = object.get<Complex>()) return part_of(c, *z, part);
  if (const auto* z = object.get<ComplexNumber>()) return part == 0 ? z->real : z->imaginary;
  if (const auto* type = object.get<ComplexType>()) return type->part;
  if (const auto* items = object.get<List>()) {
    List parts;
    for (const Object& item : *items) parts.push_back(part_of(c, item, part));
    return parts;
  }
  if (part == 0) return object;
  if (object.is_number()) return object.is_float() ? Object(0.0) : Object(Size(0));
  if (!object.is<TensorId>() && !object.is<Value>()) return object;
  const Value x = c.value(object);
  return c.b.fill(x.dtype(), 0, x.shape());
}

Parts parts_of(Call& c, const Object& tensor) {
  const Value real = c.value(part_of(c, tensor, 0));
  return {real, is_complex(tensor) ? c.value(part_of(c, tensor, 1)) : Value{}};
}

Parts completed(Builder& b, const Parts& z) {
  return {z.real, z.imaginary ? z.imaginary : b.fill(z.real.dtype(), 0, z.real.shape())};
}

Value stacked(Builder& b, const Parts& z) {
  if (!z.imaginary) return b.unsqueeze(z.real, -1);
  const Shape shape = b.broadcast_shape(z.real.shape(), z.imaginary.shape());
  return ops::stack(b, {b.broadcast_to(z.real, shape), b.broadcast_to(z.imaginary, shape)}, -1);
}

Complex joined(Call& c, const Parts& z) {
  if (!is_float(z.real.dtype())) {
    throw InputError("a complex number's parts must be floats, not {}", to_string(z.real.dtype()));
  }
  return {c.memory.create(stacked(c.b, completed(c.b, z)))};
}

Parts multiply(Builder& b, const Parts& x, const Parts& y) {
  if (!y.imaginary) return each_part(x, [&](Value part) { return b.mul(part, y.real); });
  if (!x.imaginary) return multiply(b, y, x);
  const std::vector<Value> terms = {b.mul(x.real, y.real), b.mul(x.imaginary, y.imaginary),
                                    b.mul(x.real, y.imaginary), b.mul(x.imaginary, y.real)};
  return {b.sub(terms[0], terms[1]), b.add(terms[2], terms[3])};
}

Parts divide(Builder& b, const Parts& x, const Parts& y) {
  if (!y.imaginary) return each_part(x, [&](Value part) { return b.div(part, y.real); });
  const Scaled divisor = scaled(b, y);
  const Parts turned =
      multiply(b, x, {divisor.unit.real, b.unary(Op::kNeg, divisor.unit.imaginary)});
  // Dividing by 0 gives infinities, as for reals.
  const Value is_zero = b.equal(divisor.norm, 0);
  const Parts given = completed(b, x);
  const auto quotient = [&](Value part, Value own) {
    return b.div(b.div(b.select(is_zero, own, part), divisor.norm), divisor.scale);
  };
  return {quotient(turned.real, given.real), quotient(turned.imaginary, given.imaginary)};
}

Value magnitude(Builder& b, const Parts& z) {
  if (!z.imaginary) return b.unary(Op::kAbs, z.real);
  const Scaled parts = scaled(b, z);
  return b.mul(b.unary(Op::kSqrt, parts.norm), parts.scale);
}

Value angle(Builder& b, const Parts& z) {
  return b.binary(Op::kAtan2, completed(b, z).imaginary, z.real);
}

Parts from_polar(Builder& b, Value radius, Value angle) {
  return {b.mul(radius, b.unary(Op::kCos, angle)), b.mul(radius, b.unary(Op::kSin, angle))};
}

}  // namespace graphc::fx
