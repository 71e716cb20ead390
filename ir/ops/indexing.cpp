#include "ir/ops/indexing.h"

#include "core/support/error.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::ops {
namespace {

constexpr int kIndexed = attr::Indexing::kIndexed;

std::vector<int> element_axes(Builder& b, Value data, Value indices, int axis) {
  expect_rank(indices, data.rank(), "the indices");
  std::vector<int> axes = axes_from(0, data.rank());
  axes[normalize_axis(axis, data.rank())] = kIndexed;
  for (const int other : axes) {
    if (other == kIndexed) continue;
    b.require(is_less_equal(indices.size(other), data.size(other)),
              "the indices must not be larger than the data, except along the indexed axis");
  }
  return axes;
}

// The operands of the gather or scatter that a tensor of coordinate tuples describes.
struct TupleIndexing {
  std::vector<Value> indices;
  std::vector<int> axes;
  Shape shape;
};

TupleIndexing index_by_tuples(Builder& b, Value data, Value tuples, int batch_axes) {
  const auto length = tuples.rank() > batch_axes ? tuples.size(-1).constant() : std::nullopt;
  if (batch_axes < 0 || !length || batch_axes + *length > data.rank()) {
    throw InputError("the last axis of the indices {} must be a fixed number of axes of {}",
                     tuples.type().to_string(), data.type().to_string());
  }
  TupleIndexing result{{}, axes_from(0, batch_axes), tuples.shape()};
  result.shape.pop_back();
  Shape index_shape = result.shape;
  for (int axis = 0; axis < batch_axes; ++axis) {
    b.unify(data.size(axis), tuples.size(axis), "the batch axes of the data and of the indices");
  }
  result.axes.insert(result.axes.end(), *length, kIndexed);
  for (int axis = batch_axes + static_cast<int>(*length); axis < data.rank(); ++axis) {
    result.axes.push_back(static_cast<int>(result.shape.size()));
    result.shape.push_back(data.size(axis));
    index_shape.emplace_back(1);
  }
  for (int64_t i = 0; i < *length; ++i) {
    result.indices.push_back(b.reshape(b.narrow(tuples, -1, i, 1), index_shape));
  }
  return result;
}

// A vector in which result[targets[i]] combines values[i].
Value scattered(Builder& b, Size length, Value targets, Value values,
                std::optional<Op> combiner = std::nullopt) {
  return b.scatter(b.fill(values.dtype(), 0, {length}), values, {targets}, {kIndexed}, combiner);
}

// The permutation that sorts a matrix's rows: stable sorts by each column, the last one first.
Value lexicographic_order(Builder& b, Value rows) {
  const Size width = rows.size(1);
  if (width == Size(1)) return b.argsort(b.squeeze(rows, 1), 0, false);
  const auto sort_by_column = [&](Size turn, const std::vector<Value>& order) {
    const Value column = b.squeeze(b.narrow(rows, 1, width - 1 - turn, 1), 1);
    return std::vector{b.take(order[0], b.argsort(b.take(column, order[0], 0), 0, false), 0)};
  };
  return b.for_loop(width, {b.iota({rows.size(0)}, 0)}, sort_by_column).front();
}

}  // namespace

Value from_start(Builder& b, Value indices) {
  if (!is_signed_integer(indices.dtype())) return indices;
  const auto known = b.known_sizes(indices);
  // As an unsigned number it lies past any end, so the usual check finds it at no cost.
  if (!known) return b.cast(indices, DType::kU64);
  for (const Size index : *known) {
    b.require(is_less_equal(0, index), fmt::format("index {} is out of range", index.to_string()));
  }
  return indices;
}

Value checked_below(Builder& b, Value values, Size bound) {
  return b.take(b.iota({bound}, 0), from_start(b, values), 0);
}

Value gather_elements(Builder& b, Value data, Value indices, int axis) {
  return b.gather(data, {indices}, element_axes(b, data, indices, axis), indices.shape());
}

Value scatter_elements(Builder& b, Value data, Value indices, Value updates, int axis,
                       std::optional<Op> combiner) {
  const std::vector<int> axes = element_axes(b, data, indices, axis);
  if (updates.rank() == 0) updates = b.broadcast_to(updates, indices.shape());
  expect_rank(updates, data.rank(), "the updates");
  for (int i = 0; i < data.rank(); ++i) {
    b.require(is_less_equal(indices.size(i), updates.size(i)), "each index needs an update");
    updates = b.narrow(updates, i, 0, indices.size(i));
  }
  return b.scatter(data, updates, {indices}, axes, combiner);
}

Value gather_nd(Builder& b, Value data, Value indices, int batch_axes) {
  const TupleIndexing at = index_by_tuples(b, data, indices, batch_axes);
  return b.gather(data, at.indices, at.axes, at.shape);
}

Value scatter_nd(Builder& b, Value data, Value indices, Value updates, std::optional<Op> combiner) {
  const TupleIndexing at = index_by_tuples(b, data, indices, 0);
  return b.scatter(data, b.reshape(updates, at.shape), at.indices, at.axes, combiner);
}

Value one_hot(Builder& b, Value indices, Size depth, int axis) {
  axis = normalize_axis(axis, indices.rank() + 1);
  const Value given = b.unsqueeze(b.cast(indices, DType::kI64), axis);
  const Value wanted = b.select(b.less(given, 0), b.add(given, depth), given);
  Shape classes(given.rank(), 1);
  classes[axis] = depth;
  return b.equal(wanted, b.iota(classes, axis));
}

Sorted sort(Builder& b, Value x, int axis, bool descending) {
  const Value positions = b.argsort(x, axis, descending);
  return {gather_elements(b, x, positions, axis), positions};
}

Sorted top_k(Builder& b, Value x, Size k, int axis, bool largest) {
  axis = normalize_axis(axis, x.rank());
  b.require(is_less_equal(0, k) * is_less_equal(k, x.size(axis)),
            "k must be between 0 and the size of the axis");
  const Value positions = b.argsort(x, axis, largest, k);
  return {gather_elements(b, x, positions, axis), positions};
}

Value nonzero_positions(Builder& b, Value x) {
  const Size size = x.type().element_count();
  const Value chosen = b.cast(b.reshape(x, {size}), DType::kBool);
  const DType counted = size.range().max <= INT32_MAX ? DType::kI32 : DType::kI64;
  const Value count = b.reduce(Op::kAdd, b.cast(chosen, counted), {0});
  return b.find(chosen, b.read_sizes(count, {0, size.range().max}).front());
}

Value nonzero(Builder& b, Value x) {
  const Value positions = b.unsqueeze(nonzero_positions(b, x), 1);
  if (x.rank() <= 1) return b.narrow(positions, 1, 0, x.rank());
  Shape strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    strides.push_back(product(std::span(x.shape()).subspan(axis + 1)));
  }
  const Value quotients = b.div(positions, b.size_vector(strides));
  return b.binary(Op::kRem, quotients, b.size_vector(x.shape()));
}

Unique unique(Builder& b, Value x, int axis, bool sorted) {
  axis = normalize_axis(axis, x.rank());
  const Size size = x.size(axis);
  const Value rows = flatten(b, b.unsqueeze(b.move_axis(x, axis, 0), 1), 1, -1);
  const Value order = lexicographic_order(b, rows);
  const Value ordered = b.take(rows, order, 0);
  const Value differs = any(b, b.not_equal(ordered, roll(b, ordered, 0, 1)), {1}, false);
  const Value starts_run = b.binary(Op::kOr, differs, b.equal(b.iota({size}, 0), 0));
  const Value run = b.sub(b.scan(Op::kAdd, b.cast(starts_run, DType::kI64), 0), 1);

  Unique result;
  result.first_positions = b.take(order, nonzero_positions(b, starts_run), 0);
  const Size count = result.first_positions.size(0);
  result.inverse = scattered(b, size, order, run);
  result.counts = scattered(b, count, run, b.fill(DType::kI64, 1, {size}), Op::kAdd);
  if (!sorted) {
    const Value appearance = b.argsort(result.first_positions, 0, false);
    result.first_positions = b.take(result.first_positions, appearance, 0);
    result.counts = b.take(result.counts, appearance, 0);
    result.inverse = b.take(scattered(b, count, appearance, b.iota({count}, 0)), result.inverse, 0);
  }
  result.values = b.take(x, result.first_positions, axis);
  return result;
}

}  // namespace graphc::ops
