// Operators that query shapes, or rearrange elements in a way that sizes alone decide.
#include <algorithm>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/axis_list.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

Shape required_list(const Call& n, std::string_view name, size_t input, Range range = {}) {
  if (auto list = n.list(name, input, range)) return *list;
  throw InputError("'{}' is missing", name);
}

AxisList axes_or_first(Builder& b, const Call& n, size_t input, size_t count) {
  const int rank = n.input(0).rank();
  const std::optional<AxisList> given = AxisList::of(b, n, input, rank);
  return given ? *given : AxisList::first(b, count, rank);
}

Value shape(Builder& b, const Call& n) {
  const Shape& all = n.input(0).shape();
  const int64_t rank = std::ssize(all);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t given = n.integer(name, fallback);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = bound("start", 0);
  return b.size_vector({all.begin() + start, all.begin() + std::max(start, bound("end", rank))});
}

Value size(Builder& b, const Call& n) {
  return b.size_scalar(n.input(0).type().element_count());
}

// Whether the size is computed from x's own, as in flattening or splitting an axis.
bool follows_from(Size size, Value x) {
  return std::ranges::all_of(size.symbols(), [&](Size symbol) {
    return std::ranges::any_of(x.shape(), [&](Size own) { return own.mentions(symbol); });
  });
}

Size is_zero(Size size) {
  return size.range().min >= 0 ? 1 - min(size, 1) : is_equal(size, 0);
}

// Whether `shape`, which may hold a -1, fits an empty x once its zeros are copies.
Size fits_with_copies(Value x, const Shape& shape) {
  Size stays_empty = 0;
  Size lacks_source = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Size zero = is_zero(shape[axis]);
    if (axis >= x.rank()) lacks_source = max(lacks_source, zero);
    if (axis < x.rank()) stays_empty = max(stays_empty, min(zero, is_zero(x.size(axis))));
  }
  const bool infers = std::ranges::count(shape, Size(-1)) > 0;
  return min(1 - lacks_source, infers ? 1 - stays_empty : stays_empty);
}

// A 0 copies the input's size, whether it is a constant, read or computed. Where it is computed
// from the input's own sizes, the input is empty too, and its author meant the 0. Such a size stays
// as it is, which keeps later sizes simple, and a run fails if a copy would have given another
// result. Only a constant, or a value that is read as it is, can be the -1 that asks to infer a
// size.
Value reshape(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const bool given_codes = n.optional(1) && !b.known_sizes(n.input(1));
  const Shape asked = required_list(n, "shape", 1, given_codes ? Range{-1, kUnbounded} : Range{});
  const auto may_be_code = [](Size size) {
    return size.is_constant() || (size.is_symbol() && size.range().min < 0);
  };
  Shape shape = asked;
  if (!n.flag("allowzero")) {
    Size differs = 0;
    for (int axis = 0; axis < std::min<int>(x.rank(), shape.size()); ++axis) {
      Size& size = shape[axis];
      if (size == x.size(axis) || !size.range().contains(0)) continue;
      if (may_be_code(size) || !follows_from(size, x)) {
        const Size copy = is_zero(size) * x.size(axis);
        size = size.range().min >= 0 ? max(size, copy) : size + copy;
      } else if (!exact_quotient(x.size(axis), size)) {
        differs = max(differs, min(is_zero(size), 1 - is_zero(x.size(axis))));
      }
    }
    if (differs != 0) {
      b.require(1 - min(differs, fits_with_copies(x, shape)),
                "a computed size is 0, which here copies a size of the input that is not; set "
                "allowzero to mean 0 itself, or fix the sizes with --shape");
    }
  }
  if (std::find(asked.begin(), asked.end(), Size(-1)) != asked.end()) {
    return ops::reshape_inferring(b, x, shape);
  }
  Shape inferred(shape.size(), 0);
  Size others = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (may_be_code(asked[axis])) inferred[axis] = is_less(asked[axis], 0);
    others *= inferred[axis] == 0 ? shape[axis] : max(shape[axis], -shape[axis]);
  }
  std::optional<Size> rest;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (inferred[axis] == 0) continue;
    if (!rest) rest = floor_div(x.type().element_count(), max(others, 1));
    shape[axis] = max(shape[axis], inferred[axis] * *rest);
  }
  return b.reshape(x, shape);
}

Value flatten(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int axis = n.integer("axis", 1) == x.rank() ? x.rank() : n.axis("axis", 1, x.rank());
  const std::span sizes(x.shape());
  return b.reshape(x, {product(sizes.first(axis)), product(sizes.subspan(axis))});
}

Value squeeze(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const std::optional<AxisList> axes = AxisList::of(b, n, 1, x.rank());
  if (axes && axes->count() > 0) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      b.require(is_less_equal(axes->contains(axis), is_equal(x.size(axis), 1)),
                "a squeezed axis must have size 1");
    }
    return ops::reinterpret(b, x, axes->removed_from(x.shape()));
  }
  Shape kept;
  for (const Size size : x.shape()) {
    if (size == 1) continue;
    b.require(1 - is_equal(size, 1),
              "without axes, a dynamic size of 1 would change the result's rank; name the axes, or "
              "fix the size with --shape");
    kept.push_back(size);
  }
  return b.reshape(x, kept);
}

Value unsqueeze(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const Size added =
      n.optional(1) ? n.input(1).type().element_count() : std::ssize(required_list(n, "axes", 1));
  if (!added.is_constant()) throw InputError("the number of axes must be known when compiling");
  limits::kRank.check(added.value());
  const int rank = x.rank() + static_cast<int>(added.value());
  return ops::reinterpret(b, x, AxisList::of(b, n, 1, rank)->inserted_into(x.shape()));
}

Value transpose(Builder& b, const Call& n) {
  const Value x = n.input(0);
  std::vector<int> permutation;
  for (const int64_t axis : n.integers("perm"))
    permutation.push_back(normalize_axis(axis, x.rank()));
  if (permutation.empty()) {
    for (int axis = x.rank() - 1; axis >= 0; --axis) permutation.push_back(axis);
  }
  return b.transpose(x, permutation);
}

Value expand(Builder& b, const Call& n) {
  const Value x = n.input(0);
  return b.broadcast_to(x, b.broadcast_shape(x.shape(), n.sizes(1, kNotNegative)));
}

Value tile(Builder& b, const Call& n) {
  return ops::tile(b, n.input(0), n.sizes(1, kNotNegative));
}

Value concat(Builder& b, const Call& n) {
  return b.concat(n.inputs(), n.axis("axis", 1, n.input(0).rank()));
}

Items split(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int axis = n.axis("axis", 0, x.rank());
  if (const int64_t count = n.integer("num_outputs", n.output_count()); count != n.output_count()) {
    throw InputError("num_outputs is {}, but the node has {}", count, n.output_count());
  }
  Shape lengths = n.list("split", 1, kNotNegative).value_or(Shape());
  if (lengths.empty() && n.output_count() > 0) {
    // The last piece may be shorter.
    const int count = n.output_count();
    lengths.assign(count, ceil_div(x.size(axis), count));
    lengths.back() = x.size(axis) - lengths.front() * (count - 1);
  }
  const std::vector<Value> pieces = ops::split(b, x, axis, lengths);
  return {pieces.begin(), pieces.end()};
}

Value slice(Builder& b, const Call& n) {
  Value x = n.input(0);
  const Shape given_starts = required_list(n, "starts", 1);
  const Shape given_ends = required_list(n, "ends", 2);
  const AxisList axes = axes_or_first(b, n, 3, given_starts.size());
  const Shape starts = axes.spread(given_starts, 0);
  const Shape ends = axes.spread(given_ends, 0);
  const Shape steps = axes.spread(n.list("steps", 4).value_or(Shape(axes.count(), 1)), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size listed = axes.contains(axis);
    if (listed == 0) continue;
    x = b.slice(x, axis, starts[axis], ends[axis] + (1 - listed) * x.size(axis), steps[axis]);
  }
  return x;
}

Value pad(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const Shape pads = required_list(n, "pads", 1);
  const AxisList axes = axes_or_first(b, n, 3, x.rank());
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  const Shape low = axes.spread({pads.begin(), middle}, 0);
  const Shape high = axes.spread({middle, pads.end()}, 0);
  using ops::PadMode;
  const auto mode = n.choice<std::optional<PadMode>>("mode", {{"constant", std::nullopt},
                                                              {"reflect", PadMode::kReflect},
                                                              {"edge", PadMode::kEdge},
                                                              {"wrap", PadMode::kWrap}});
  if (mode) {
    n.ignore({"value"});
    n.ignore_input(2);
    return ops::pad(b, x, low, high, *mode);
  }
  const bool has_filler = n.optional(2) && n.input(2).type().element_count() != 0;
  const Value filler = has_filler ? n.input(2) : b.fill(x.dtype(), n.real("value", 0));
  return ops::pad_constant(b, x, low, high, filler);
}

Value center_crop_pad(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const AxisList axes = axes_or_first(b, n, 2, x.rank());
  const Shape wanted = axes.spread(n.sizes(1, kNotNegative), 0);
  Shape low;
  Shape high;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size growth = axes.contains(axis) * (wanted[axis] - x.size(axis));
    low.push_back(floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2));
    high.push_back(growth - low.back());
  }
  return b.pad(x, low, high, Scalar::from_int(x.dtype(), 0));
}

template <Value (*kMove)(Builder&, Value, int64_t, bool)>
Value move_blocks(Builder& b, const Call& n) {
  return kMove(b, n.input(0), n.integer("blocksize"),
               n.choice<bool>("mode", {{"DCR", false}, {"CRD", true}}));
}

Value trilu(Builder& b, const Call& n) {
  return ops::triangle(b, n.input(0), n.flag("upper", true), n.optional(1) ? n.size(1) : 0);
}

constexpr Operator kShapesOperators[] = {
    {"CenterCropPad", 18, center_crop_pad},
    {"Concat", 1, concat},
    {"DepthToSpace", 1, move_blocks<ops::depth_to_space>},
    {"Expand", 8, expand},
    {"Flatten", 1, flatten},
    {"Pad", 2, pad},
    {"Reshape", 1, reshape},
    {"Shape", 1, shape},
    {"Size", 1, size},
    {"Slice", 1, slice},
    {"SpaceToDepth", 1, move_blocks<ops::space_to_depth>},
    {"Split", 2, split},
    {"Squeeze", 1, squeeze, "without axes, a dynamic size must not be 1"},
    {"Tile", 6, tile},
    {"Transpose", 1, transpose},
    {"Trilu", 14, trilu},
    {"Unsqueeze", 1, unsqueeze},
};

}  // namespace

Operators shape_operators() {
  return kShapesOperators;
}

}  // namespace graphc::onnx
