#include "ir/import/fx/memory.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/index_map.h"

namespace graphc::fx {
namespace {

// How far one step along each axis moves in the parent.
struct AffineMap {
  Shape origin;
  std::vector<Shape> steps;
};

AffineMap probe(const CoordinateMap& source, size_t rank) {
  Shape at(rank, 0);
  AffineMap map{source(at), {}};
  for (Size& coordinate : at) {
    coordinate = 1;
    Shape& step = map.steps.emplace_back(source(at));
    for (size_t axis = 0; axis < step.size(); ++axis) step[axis] = step[axis] - map.origin[axis];
    coordinate = 0;
  }
  return map;
}

Size dot(const Shape& coordinates, const Strides& strides) {
  Size sum = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) sum += coordinates[axis] * strides[axis];
  return sum;
}

// If a view is a solid box in its parent, the parent's axis for each of its own; -1 for size 1.
std::optional<std::vector<int>> box_axes(const AffineMap& map, const Shape& shape) {
  std::vector<int> axes(shape.size(), -1);
  for (size_t own = 0; own < shape.size(); ++own) {
    if (shape[own] == 1) continue;
    const Shape& step = map.steps[own];
    const auto moved = std::ranges::find(step, Size(1));
    const auto axis = static_cast<int>(moved - step.begin());
    if (moved == step.end() || std::ranges::count(step, Size(0)) + 1 != std::ssize(step) ||
        std::ranges::count(axes, axis) > 0) {
      return std::nullopt;
    }
    axes[own] = axis;
  }
  return axes;
}

Value select_box(Builder& b, Value target, Value updates, const Shape& origin,
                 const std::vector<int>& axes) {
  Shape box(target.rank(), 1);
  for (size_t own = 0; own < axes.size(); ++own) {
    if (axes[own] >= 0) box[axes[own]] = updates.shape()[own];
  }
  const Value aligned = b.view(updates, box, [&](const Shape& at) {
    Shape source;
    source.reserve(axes.size());
    for (const int axis : axes) source.push_back(axis < 0 ? Size(0) : at[axis]);
    return source;
  });
  if (box == target.shape()) return aligned;
  Shape rest;
  rest.reserve(box.size());
  for (size_t axis = 0; axis < box.size(); ++axis) {
    rest.push_back(target.shape()[axis] - origin[axis] - box[axis]);
  }
  const Scalar zero = Scalar::from_int(DType::kBool, 0);
  const Value inside = b.pad(b.fill(DType::kBool, 1, box), origin, rest, zero);
  return b.select(inside, b.pad(aligned, origin, rest, zero.cast(target.dtype())), target);
}

Value scatter_through(Builder& b, Value target, Value updates, const CoordinateMap& source) {
  const Shape own = coordinates(updates.shape());
  const Shape places = source(own);
  std::vector<Value> indices;
  std::vector<int> axes;
  for (size_t axis = 0; axis < places.size(); ++axis) {
    const auto same = std::ranges::find(own, places[axis]) - own.begin();
    if (same < std::ssize(own) && !own[same].is_constant() &&
        updates.shape()[same] == target.shape()[axis]) {
      axes.push_back(static_cast<int>(same));
      continue;
    }
    axes.push_back(attr::Indexing::kIndexed);
    indices.push_back(b.index_tensor(updates.shape(), [&](const Shape&) { return places[axis]; }));
  }
  return b.scatter(target, updates, indices, axes);
}

Value same_bits(Builder& b, Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return dtype == DType::kBool || x.dtype() == DType::kBool ? b.cast(x, dtype)
                                                            : b.bitcast(x, dtype);
}

DType unsigned_like(DType dtype) {
  const int width = byte_width(dtype);
  return width == 1   ? DType::kU8
         : width == 2 ? DType::kU16
         : width == 4 ? DType::kU32
                      : DType::kU64;
}

// Splits or joins the elements along the last axis, lowest bits first.
Value repacked(Builder& b, Value x, const Type& type) {
  const int from = 8 * byte_width(x.dtype());
  const int to = 8 * byte_width(type.dtype);
  const Value bits = same_bits(b, x, unsigned_like(x.dtype()));
  const DType result = unsigned_like(type.dtype);
  if (to < from) {
    const auto shift = [&](const Shape& at) { return at[0] * to; };
    const Value pieces = b.binary(Op::kShiftRight, b.unsqueeze(bits, -1),
                                  b.index_tensor({from / to}, shift, bits.dtype()));
    return same_bits(b, b.reshape(b.cast(pieces, result), type.shape), type.dtype);
  }
  const auto piece = [&](int i) {
    return b.cast(b.narrow(bits, -1, i, type.shape.back(), to / from), result);
  };
  Value whole = piece(0);
  for (int i = 1; i < to / from; ++i) {
    whole = b.binary(Op::kOr, whole, b.binary(Op::kShiftLeft, piece(i), i * from));
  }
  return same_bits(b, whole, type.dtype);
}

}  // namespace

TensorId Memory::add(Alias alias) {
  Alias& added = aliases_.emplace_back(std::move(alias));
  added.base = added.parent ? added.parent->base : &added;
  added.version = added.base->version;
  added.is_recoded |= added.parent && added.parent->is_recoded;
  slots_.push_back(&added);
  return {static_cast<int>(slots_.size()) - 1};
}

TensorId Memory::create(Value value, Strides strides, bool is_state) {
  return add({.strides = std::move(strides), .value = value, .is_state = is_state});
}

TensorId Memory::view(TensorId parent, Shape shape, CoordinateMap source) {
  const AffineMap map = probe(source, shape.size());
  Strides steps;
  for (const Shape& step : map.steps) steps.push_back(dot(step, strides(parent)));
  const Value value = b_.view(read(parent), std::move(shape), source);
  return add({.relation = Relation::kAffine,
              .parent = &alias(parent),
              .source = std::move(source),
              .strides = std::move(steps),
              .offset = offset(parent) + dot(map.origin, strides(parent)),
              .value = value});
}

TensorId Memory::reshape(TensorId parent, const Shape& shape) {
  const Value value = b_.reshape(read(parent), shape);
  const Shape& from = type(parent).shape;
  const std::optional<Strides> steps = reshaped_strides(from, strides(parent), shape);
  return add(
      {.relation = Relation::kReshape,
       .parent = &alias(parent),
       .source = [from, shape](const Shape& at) { return delinearize(linearize(at, shape), from); },
       .strides = steps ? *steps : row_major_strides(shape),
       .offset = offset(parent),
       .value = value});
}

TensorId Memory::reinterpret(TensorId parent, DType dtype) {
  if (byte_width(dtype) != byte_width(type(parent).dtype)) return resized_elements(parent, dtype);
  return add({.relation = Relation::kOtherType,
              .parent = &alias(parent),
              .source = [](const Shape& at) { return at; },
              .strides = strides(parent),
              .offset = offset(parent),
              .value = same_bits(b_, read(parent), dtype)});
}

TensorId Memory::resized_elements(TensorId parent, DType dtype) {
  const Type from = type(parent);
  if (from.rank() == 0)
    throw InputError("a 0-d tensor cannot be viewed as a type of another width");
  const auto scaled = [&](Size size) {
    return floor_div(size * byte_width(from.dtype), byte_width(dtype));
  };
  Type to{dtype, from.shape};
  to.shape.back() = scaled(to.shape.back());
  b_.require(
      is_equal(to.shape.back() * byte_width(dtype), from.shape.back() * byte_width(from.dtype)),
      fmt::format("the last axis of {} must hold a whole number of {}", from.to_string(),
                  to_string(dtype)));
  Strides steps = strides(parent);
  std::ranges::transform(steps, steps.begin(), scaled);
  steps.back() = 1;
  return recode(
      parent, [&b = b_, to](Value x) { return repacked(b, x, to); },
      [&b = b_, from](Value x) { return repacked(b, x, from); }, steps, scaled(offset(parent)));
}

TensorId Memory::recode(TensorId parent, Recoding apply, Recoding undo, Strides strides,
                        Size offset) {
  const Value value = apply(read(parent));
  return add({.relation = Relation::kRecoded,
              .parent = &alias(parent),
              .strides = std::move(strides),
              .offset = offset,
              .value = value,
              .is_recoded = true,
              .apply = std::move(apply),
              .undo = std::move(undo)});
}

std::optional<TensorId> Memory::view_alike(TensorId parent, TensorId model, TensorId viewed) {
  if (alias(viewed).base != &alias(model)) return std::nullopt;
  std::vector<const Alias*> path;
  for (const Alias* view = &alias(viewed); view->parent; view = view->parent) path.push_back(view);
  for (auto next = path.rbegin(); next != path.rend(); ++next) {
    const Alias& step = **next;
    GRAPHC_CHECK(step.relation == Relation::kAffine || step.relation == Relation::kReshape,
                 "the view is no plain one");
    Shape shape = step.value.shape();
    shape.push_back(type(parent).shape.back());
    const auto source = [inner = step.source](const Shape& at) {
      Shape from = inner({at.begin(), at.end() - 1});
      from.push_back(at.back());
      return from;
    };
    parent =
        step.relation == Relation::kReshape ? reshape(parent, shape) : view(parent, shape, source);
  }
  return parent;
}

// What the tensor's strides count in: its base, or else the base's bytes in the tensor's width.
Memory::Alias& Memory::storage_of(TensorId tensor) {
  Alias& base = *alias(tensor).base;
  const Shape whole = base.value.shape();
  const AxisOrder order = order_of(whole, base.strides);
  if (!is_dense(whole, base.strides, order)) {
    throw InputError("the tensor has gaps in its storage; call .contiguous() on it first");
  }
  for (const Alias* view = &alias(tensor); view != &base; view = view->parent) {
    if (view->relation == Relation::kRecoded &&
        view->value.dtype() == view->parent->value.dtype()) {
      throw InputError("the tensor's elements are not those in its storage; clone it first");
    }
  }
  if (byte_width(base.value.dtype()) == byte_width(type(tensor).dtype)) return base;
  slots_.push_back(&base);
  const TensorId all{static_cast<int>(slots_.size()) - 1};
  return alias(resized_elements(as_strided(all, {product(whole)}, {1}, 0), type(tensor).dtype));
}

TensorId Memory::as_strided(TensorId parent, Shape shape, const Strides& strides, Size offset) {
  Alias& base = storage_of(parent);
  const Shape whole = base.value.shape();
  const AxisOrder order = order_of(whole, base.strides);
  if (strides.size() != shape.size()) throw InputError("each size needs one stride");
  Size last = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    b_.require(is_less_equal(0, min(shape[axis], strides[axis])),
               "sizes and strides must not be negative");
    last += (shape[axis] - 1) * strides[axis];
  }
  const Size fits = is_less_equal(0, offset) * is_less(last, product(whole));
  b_.require(max(fits, is_equal(product(shape), 0)), "the view must lie inside its storage");

  Shape physical;
  physical.reserve(order.size());
  for (const int axis : order) physical.push_back(whole[axis]);
  CoordinateMap source = [=](const Shape& at) {
    const Shape stored = delinearize(offset + dot(at, strides), physical);
    Shape logical(stored.size());
    for (size_t i = 0; i < order.size(); ++i) logical[order[i]] = stored[i];
    return logical;
  };
  const Value value = b_.view(base.value, std::move(shape), source);
  const TensorId window = add({.relation = Relation::kArbitrary,
                               .parent = &base,
                               .source = std::move(source),
                               .strides = strides,
                               .offset = offset,
                               .value = value});
  return reinterpret(window, type(parent).dtype);
}

Value Memory::read(TensorId tensor) {
  return current(alias(tensor));
}

Value Memory::current(Alias& alias) {
  std::vector<Alias*> stale;
  for (Alias* next = &alias; next->version != alias.base->version; next = next->parent) {
    stale.push_back(next);
  }
  for (auto next = stale.rbegin(); next != stale.rend(); ++next) {
    Alias& view = **next;
    view.value = derived(view);
    view.version = view.base->version;
  }
  return alias.value;
}

Value Memory::derived(const Alias& view) {
  const Value whole = view.parent->value;
  if (view.relation == Relation::kRecoded) return view.apply(whole);
  if (view.relation == Relation::kOtherType) return same_bits(b_, whole, view.value.dtype());
  if (view.relation == Relation::kReshape) return b_.reshape(whole, view.value.shape());
  return b_.view(whole, view.value.shape(), view.source);
}

Value Memory::written_into_parent(const Alias& alias, Value value) {
  if (alias.relation == Relation::kRecoded) return alias.undo(value);
  if (alias.relation == Relation::kOtherType)
    return same_bits(b_, value, alias.parent->value.dtype());
  if (alias.relation == Relation::kReshape) return b_.reshape(value, alias.parent->value.shape());
  const Value target = current(*alias.parent);
  if (alias.relation == Relation::kAffine) {
    const AffineMap map = probe(alias.source, value.shape().size());
    if (const auto axes = box_axes(map, value.shape())) {
      return select_box(b_, target, value, map.origin, *axes);
    }
  }
  return scatter_through(b_, target, value, alias.source);
}

void Memory::write(TensorId tensor, Value value) {
  Alias* written = &alias(tensor);
  Alias& base = *written->base;
  GRAPHC_CHECK(value.type() == written->value.type(), "{} is written to {}",
               value.type().to_string(), written->value.type().to_string());
  if (value.type().element_count() == 0) return;
  if (base.is_state && !written->is_recoded &&
      value.type().element_count() != base.value.type().element_count()) {
    value =
        scatter_through(b_, base.value, same_bits(b_, value, base.value.dtype()), [&](Shape at) {
          for (const Alias* view = written; view != &base; view = view->parent)
            at = view->source(at);
          return at;
        });
    written = &base;
  }
  std::vector<std::pair<Alias*, Value>> updated = {{written, value}};
  for (; written != &base; written = written->parent) {
    value = written_into_parent(*written, value);
    updated.emplace_back(written->parent, value);
  }
  const int version = base.version + 1;
  for (const auto& [view, next] : updated) {
    view->value = next;
    view->version = version;
  }
}

}  // namespace graphc::fx
