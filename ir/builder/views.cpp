// Operators that only move elements: views, pad, concat, gather and scatter.
#include <algorithm>
#include <numeric>

#include "core/size/interner.h"
#include "core/size/rounding.h"
#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/builder/shape_error.h"
#include "ir/builder/state.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr int64_t kHuge = int64_t{1} << 38;  // more elements than any device holds

// A slice bound as Python resolves it, clamped to [lowest, highest].
Size resolve_bound(Size bound, Size size, Size lowest, Size highest) {
  if (const auto constant = bound.constant()) {
    // Exporters write an open end as the largest 32-bit or 64-bit integer.
    const auto is_open = [&](int64_t value) {
      return value >= kHuge ||
             (!size.is_constant() && value >= INT32_MAX && value - 1 <= INT32_MAX);
    };
    if (is_open(*constant)) return highest;
    if (is_open(-std::max(*constant, -kHuge))) return lowest;
  }
  if (provably_less_equal(0, bound)) return min(bound, highest);
  if (provably_less(bound, 0)) return max(bound + size, lowest);
  const Size clamped = min(max(bound, -size - 1), size);
  return min(max(clamped + size * is_less(clamped, 0), lowest), highest);
}

// The index map of a view or an index tensor, at `position`. Where nothing cancels, each view
// multiplies the length of the map, so a long one is left for a kernel to work out in two steps.
std::optional<Size> composed(const Node& source, Size position) {
  constexpr int64_t kLongestMap = 1024;
  try {
    const Size map = source.get<attr::IndexMap>().expression;
    const Size result = apply_index_map(map, source.type().shape, position);
    const int64_t apart = operation_count(map) + operation_count(position);
    if (operation_count(result) <= std::max(apart, kLongestMap)) return result;
  } catch (const InputError&) {
    return std::nullopt;  // past a limit on sizes
  }
  return std::nullopt;
}

}  // namespace

Value Builder::make_view(Value x, Shape shape, Size position) {
  const Node& source = *x.node;
  if (source.op == Op::kFill) return fill(source.get<attr::Fill>().value, std::move(shape));
  const bool has_map =
      source.op == Op::kIndex || (source.op == Op::kView && source.device == site_.device);
  const std::optional<Size> direct = has_map ? composed(source, position) : std::nullopt;
  if (direct && source.op == Op::kIndex) {
    return index_tensor(std::move(shape), [&](const std::vector<Size>&) { return *direct; });
  }
  if (direct) {
    position = *direct;
    x = source.operands[0];
  }
  if (shape == x.shape() && position == linearize(coordinates(shape), shape)) return x;
  const Origins own = site_.origins;
  if (direct) merge_into(site_.origins, source.origins);
  const Value result =
      make(Op::kView, {x}, {x.dtype(), std::move(shape)}, attr::IndexMap{position});
  site_.origins = own;
  return result;
}

Value Builder::flat_view(Value x, Shape shape, const IndexFormula& position) {
  const Size expression = position(coordinates(shape));
  return make_view(x, std::move(shape), expression);
}

Value Builder::view(Value x, Shape shape, const CoordinateMap& source) {
  return flat_view(x, std::move(shape), [&](const std::vector<Size>& at) {
    const std::vector<Size> from = source(at);
    GRAPHC_CHECK(from.size() == x.shape().size(), "a view of {} got {} coordinates",
                 x.type().to_string(), from.size());
    return linearize(from, x.shape());
  });
}

Value Builder::with_sizes(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return make_view(x, shape, linearize(coordinates(shape), shape));
}

Value Builder::reshape(Value x, Shape shape) {
  limits::kRank.check(shape.size());
  for (Size& size : shape) {
    if (std::find(x.shape().begin(), x.shape().end(), size) != x.shape().end()) continue;
    size = cancel_remainders(size);
    if (const Size valid = is_less_equal(0, size); valid != 1) {
      require(valid, fmt::format("the shape {} has a negative size", to_string(shape)));
    }
  }
  if (product(shape) != x.type().element_count()) {
    require(is_equal(product(shape), x.type().element_count()),
            fmt::format("cannot reshape {} to {}", to_string(x.shape()), to_string(shape)));
  }
  return with_sizes(x, shape);
}

Value Builder::transpose(Value x, const std::vector<int>& permutation) {
  std::vector<int> inverse(x.rank(), -1);
  Shape shape;
  for (const int axis : permutation) {
    inverse[normalize_axis(axis, x.rank())] = static_cast<int>(shape.size());
    shape.push_back(x.size(axis));
  }
  if (shape.size() != inverse.size() || std::count(inverse.begin(), inverse.end(), -1) > 0) {
    throw ShapeError("a permutation must name each axis of {} once", x.type().to_string());
  }
  return view(x, std::move(shape), [&](const std::vector<Size>& at) {
    std::vector<Size> source;
    source.reserve(inverse.size());
    for (const int axis : inverse) source.push_back(at[axis]);
    return source;
  });
}

Value Builder::move_axis(Value x, int from, int to) {
  from = normalize_axis(from, x.rank());
  to = normalize_axis(to, x.rank());
  if (from == to) return x;
  std::vector<int> permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Value Builder::unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return with_sizes(x, shape);
}

Value Builder::squeeze(Value x, int axis) {
  axis = normalize_axis(axis, x.rank());
  if (x.size(axis) != 1) {
    require(is_equal(x.size(axis), 1), fmt::format("axis {} of {} must have size 1 to be removed",
                                                   axis, to_string(x.shape())));
  }
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return with_sizes(x, shape);
}

Value Builder::narrow(Value x, int axis, Size start, Size length, Size step) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape[axis] = length;
  return view(x, std::move(shape), [&](std::vector<Size> at) {
    at[axis] = start + at[axis] * step;
    return at;
  });
}

Value Builder::slice(Value x, int axis, Size start, Size end, Size step) {
  require(1 - is_equal(step, 0), "a slice's step must not be 0");
  const Size size = x.size(axis);
  // A step longer than any tensor takes one element at most, and would overflow the index map.
  const bool takes_one = step.range().min >= kHuge || step.range().max <= -kHuge;
  if (takes_one) step = step.range().min > 0 ? 1 : -1;
  const Size backward = is_less(step, 0);
  const Size first = resolve_bound(start, size, -backward, size - backward);
  const Size last = resolve_bound(end, size, -backward, size - backward);
  // A start that needed clamping leaves nothing to read, so the plain one indexes as well.
  const bool plain =
      backward == 0 && start.range().min >= 0 && start.constant().value_or(0) < kHuge;
  // It also gives x[0::2] and x[1::2] of an even size one length. With a step of 1, the clamped
  // start lets x[:k] and x[k:] add up to x.
  Size length = graphc::max(ceil_div(last - (plain && step != 1 ? start : first), step), 0);
  if (takes_one) length = graphc::min(length, 1);
  return narrow(x, axis, plain ? start : first, length, step);
}

Value Builder::pad(Value x, const std::vector<Size>& low, const std::vector<Size>& high,
                   Scalar value) {
  if (low.size() != x.shape().size() || high.size() != low.size()) {
    throw ShapeError("padding needs two amounts for each axis of {}", x.type().to_string());
  }
  Shape shape = x.shape();
  attr::Pad padding{{}, value.cast(x.dtype())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = shape[axis];
    shape[axis] = cancel_remainders(size + low[axis] + high[axis]);
    const Size cropped = graphc::max(-low[axis], 0);
    Size kept = graphc::min(size, cancel_remainders(size + high[axis])) - cropped;
    if (kept != size) {
      require(is_less_equal(0, shape[axis]), "negative padding removes more than the tensor holds");
      kept = graphc::max(kept, 0);
      x = narrow(x, axis, cropped, kept);
    }
    padding.low.push_back(graphc::max(low[axis], 0));
  }
  if (x.type().element_count() == 0) return fill(padding.value, shape);
  if (x.shape() == shape) return x;
  return make(Op::kPad, {x}, {x.dtype(), std::move(shape)}, std::move(padding));
}

Value Builder::concat(const std::vector<Value>& pieces, int axis) {
  if (pieces.empty()) throw InputError("there is nothing to concatenate");
  Type type = pieces[0].type();
  axis = normalize_axis(axis, type.rank());
  type.shape[axis] = 0;
  for (const Value piece : pieces) {
    if (piece.dtype() != type.dtype || piece.rank() != type.rank()) {
      throw ShapeError("cannot concatenate {} and {}", pieces[0].type().to_string(),
                       piece.type().to_string());
    }
    for (int other = 0; other < type.rank(); ++other) {
      Size& size = type.shape[other];
      size = other == axis ? size + piece.size(other)
                           : unify(size, piece.size(other), "sizes beside the concatenated axis");
    }
  }
  std::vector<Value> operands;
  for (const Value piece : pieces) {
    Shape shape = type.shape;
    shape[axis] = piece.size(axis);
    if (shape[axis] != 0) operands.push_back(with_sizes(piece, shape));
  }
  if (operands.empty()) return fill(type.dtype, 0, type.shape);
  if (operands.size() == 1) return operands[0];
  Shape shape = type.shape;
  shape[axis] = cancel_remainders(shape[axis]);
  return with_sizes(make(Op::kConcat, std::move(operands), std::move(type), attr::Concat{axis}),
                    shape);
}

std::vector<Value> Builder::broadcast_indices(Value data, const std::vector<Value>& indices,
                                              const std::vector<int>& axes, const Shape& shape) {
  const auto indexed = std::count(axes.begin(), axes.end(), attr::Indexing::kIndexed);
  if (axes.size() != data.shape().size() || indexed != std::ssize(indices)) {
    throw InputError("{} index tensors do not fit {}", indices.size(), data.type().to_string());
  }
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axes[axis] == attr::Indexing::kIndexed || shape.at(axes[axis]) == data.size(axis)) continue;
    require(is_less_equal(shape[axes[axis]], data.size(axis)),
            fmt::format("indices of shape {} reach past {}", to_string(shape),
                        data.type().to_string()));
  }
  std::vector<Value> result;
  for (const Value index : indices) {
    if (!is_integer(index.dtype())) {
      throw InputError("indices must be integers, not {}", index.type().to_string());
    }
    result.push_back(broadcast_to(index, shape));
  }
  return result;
}

Value Builder::place(Value x, Value data, const CoordinateMap& target) {
  const Size position = linearize(target(coordinates(x.shape())), data.shape());
  return append(Op::kPlace, {x, data}, {data.type()}, attr::Place{position}).value();
}

Value Builder::gather(Value data, const std::vector<Value>& indices, std::vector<int> axes,
                      Shape shape) {
  std::vector<Value> operands = broadcast_indices(data, indices, axes, shape);
  operands.insert(operands.begin(), data);
  return make(Op::kGather, std::move(operands), {data.dtype(), std::move(shape)},
              attr::Indexing{std::move(axes), std::nullopt});
}

Value Builder::take(Value data, Value indices, int axis) {
  axis = normalize_axis(axis, data.rank());
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  const auto known = indices.type().element_count() == 1 ? known_sizes(indices) : std::nullopt;
  if (known) {
    const Size size = data.size(axis);
    const Size index = known->front();
    require(is_less(index, size) * is_less_equal(-size, index),
            fmt::format("index {} is out of range for axis {} of {}", index.to_string(), axis,
                        data.type().to_string()));
    return with_sizes(narrow(data, axis, index + size * is_less(index, 0), 1), shape);
  }
  std::vector<int> axes(data.rank(), attr::Indexing::kIndexed);
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis) axes[other] = other < axis ? other : other + indices.rank() - 1;
  }
  Shape aligned = indices.shape();
  aligned.resize(shape.size() - axis, 1);
  return gather(data, {with_sizes(indices, aligned)}, std::move(axes), std::move(shape));
}

Value Builder::scatter(Value data, Value updates, const std::vector<Value>& indices,
                       std::vector<int> axes, std::optional<Op> combiner) {
  if (updates.dtype() != data.dtype()) {
    throw InputError("cannot write {} into {}", updates.type().to_string(),
                     data.type().to_string());
  }
  std::vector<Value> operands = broadcast_indices(data, indices, axes, updates.shape());
  if (updates.type().element_count() == 0) return data;
  operands.insert(operands.begin(), {data, updates});
  return make(Op::kScatter, std::move(operands), data.type(),
              attr::Indexing{std::move(axes), combiner});
}

}  // namespace graphc
