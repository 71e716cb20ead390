#include "passes/analysis/placed.h"

#include "ir/casts.h"
#include "ir/index_map.h"

namespace graphc {

Placed::Placed(Value value)
    : source(value), shape(value.shape()), position(linearize(coordinates(shape), shape)) {
  if (!value.is(Op::kView)) return;
  position = value.node->get<attr::IndexMap>().expression;
  source = value.node->operands[0];
  skip_views();
}

void Placed::skip_views() {
  for (; source.is(Op::kView); source = source.node->operands[0]) {
    if (is_reshape(*source.node)) continue;
    position =
        apply_index_map(source.node->get<attr::IndexMap>().expression, source.shape(), position);
  }
}

Placed Placed::operand(size_t which) const {
  Placed result = *this;
  result.source = source.node->operands[which];
  result.skip_views();
  return result;
}

Placed Placed::uncast() const {
  const bool keeps =
      source.is(Op::kCast) && is_lossless_cast(source.node->operands[0].dtype(), source.dtype());
  return keeps ? operand(0).uncast() : *this;
}

bool Placed::varies_along(int axis) const {
  const Size coordinate = coordinates(shape)[normalize_axis(axis, static_cast<int>(shape.size()))];
  return !source.is(Op::kFill) && coordinate.is_symbol() && position.mentions(coordinate);
}

Value Placed::seen_as(Builder& builder, Shape new_shape, const CoordinateMap& at) const {
  return builder.flat_view(source, std::move(new_shape), [&](const std::vector<Size>& own) {
    const std::vector<Size> from = coordinates(shape);
    const std::vector<Size> to = at(own);
    SizeSubstitution substitution;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis].is_symbol()) substitution[from[axis]] = to[axis];
    }
    return position.substitute(substitution);
  });
}

Value Placed::whole(Builder& builder) const {
  return builder.flat_view(source, shape, [&](const std::vector<Size>&) { return position; });
}

Value Placed::compact(Builder& builder) const {
  Shape kept = shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!varies_along(axis)) kept[axis] = 1;
  }
  return seen_as(builder, std::move(kept), [](const std::vector<Size>& at) { return at; });
}

}  // namespace graphc
