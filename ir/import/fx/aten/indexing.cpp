// Gathers and scatters: indexing by tensors, in all of PyTorch's spellings.
#include "ir/ops/indexing.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

constexpr int kIndexed = attr::Indexing::kIndexed;

bool is_mask(Value index) {
  return index.dtype() == DType::kBool || index.dtype() == DType::kU8;
}

// Only subscripts, take, take_along_dim and index_fill count a negative index from the end.
Value strict_index(Call& c, Call::Key key) {
  return ops::from_start(c.b, c.tensor(key));
}

// The operands of a gather or a scatter.
struct Selection {
  std::vector<Value> indices;
  std::vector<int> axes;
  Shape shape;
};

// One entry for each axis of x: an integer tensor, or none. A mask stands for its coordinates.
std::vector<Value> index_per_axis(Call& c, Value x) {
  std::vector<Value> indices;
  for (const Object& item : c.list("indices")) {
    const Value index = item.is_none() ? Value{} : c.value(item);
    if (!index || !is_mask(index)) {
      indices.push_back(index);
      continue;
    }
    if (index.rank() == 0) throw InputError("graphc cannot index by a 0-d mask");
    const Value coordinates = ops::nonzero(c.b, index);
    for (int axis = 0; axis < index.rank(); ++axis) {
      c.b.unify(index.size(axis), x.size(static_cast<int>(indices.size())),
                "the sizes of the mask and the tensor");
      indices.push_back(ops::pick(c.b, coordinates, 1, axis));
    }
  }
  if (std::ssize(indices) > x.rank())
    throw InputError("there are too many indices for {}", x.type().to_string());
  indices.resize(x.rank());
  return indices;
}

// NumPy's advanced indexing. The indices' common shape takes their place if they are neighbours,
// and otherwise comes first.
Selection select_by(Builder& b, Value x, const std::vector<Value>& per_axis) {
  Shape common;
  std::vector<int> indexed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!per_axis[axis]) continue;
    common = b.broadcast_shape(common, per_axis[axis].shape());
    indexed.push_back(axis);
  }
  if (indexed.empty()) throw InputError("there is no index");
  const int place = indexed.back() - indexed.front() < std::ssize(indexed) ? indexed.front() : 0;
  Selection selection;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == place) selection.shape = ops::joined(selection.shape, common);
    selection.axes.push_back(per_axis[axis] ? kIndexed : static_cast<int>(selection.shape.size()));
    if (!per_axis[axis]) selection.shape.push_back(x.size(axis));
  }
  const Shape trailing(selection.shape.size() - place - common.size(), 1);
  for (const int axis : indexed) {
    selection.indices.push_back(
        b.reshape(per_axis[axis], ops::joined(per_axis[axis].shape(), trailing)));
  }
  return selection;
}

Selection select_along(Call& c, Value x, Value index) {
  std::vector<Value> per_axis(x.rank());
  per_axis[normalize_axis(c.integer("dim"), x.rank())] = ops::flatten(c.b, index, 0, -1);
  return select_by(c.b, x, per_axis);
}

Value gather(Builder& b, Value x, const Selection& at) {
  return b.gather(x, at.indices, at.axes, at.shape);
}

Value scatter(Builder& b, Value x, const Selection& at, Value updates,
              std::optional<Op> combiner = std::nullopt) {
  while (updates.rank() > std::ssize(at.shape)) updates = b.squeeze(updates, 0);
  if (combiner && x.dtype() == DType::kBool) {
    const Op op = combiner == Op::kAdd ? Op::kMax : *combiner;
    return b.cast(scatter(b, b.cast(x, DType::kI32), at, b.cast(updates, DType::kI32), op),
                  DType::kBool);
  }
  return b.scatter(x, b.broadcast_to(updates, at.shape), at.indices, at.axes, combiner);
}

// x[mask] = number, or the like, needs no count of the chosen elements.
std::optional<Value> put_by_mask(Call& c, Value x, Value values) {
  const List& items = c.list("indices");
  const auto given =
      std::ranges::find_if(items, [](const Object& item) { return !item.is_none(); });
  if (std::ranges::count_if(items, &Object::is_none) + 1 != std::ssize(items)) return std::nullopt;
  const Value mask = c.value(*given);
  const auto trailing = x.rank() - (given - items.begin()) - mask.rank();
  while (values.rank() > std::max<ptrdiff_t>(trailing, 0) && values.size(0) == 1)
    values = c.b.squeeze(values, 0);
  if (!is_mask(mask) || values.rank() > trailing) return std::nullopt;
  const Value chosen =
      c.b.reshape(c.b.cast(mask, DType::kBool), ops::joined(mask.shape(), Shape(trailing, 1)));
  if (c.flag("accumulate")) values = c.b.add(x, values);
  return c.b.select(c.b.broadcast_to(chosen, x.shape()), values, x);
}

Object index_put(Call& c) {
  const Value x = c.self();
  const Value values = c.operand("values", x.dtype());
  if (const auto masked = put_by_mask(c, x, values)) return *masked;
  const auto combiner = c.flag("accumulate") ? std::optional(Op::kAdd) : std::nullopt;
  return scatter(c.b, x, select_by(c.b, x, index_per_axis(c, x)), values, combiner);
}

// Where the mask is false, the indices may be anything.
Selection select_clamped(Call& c) {
  const Value x = c.self();
  std::vector<Value> indices = index_per_axis(c, x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (indices[axis])
      indices[axis] = ops::clip(c.b, indices[axis], -x.size(axis), x.size(axis) - 1);
  }
  return select_by(c.b, x, indices);
}

Object masked_index(Call& c) {
  const Value x = c.self();
  return c.b.select(c.tensor("mask"), gather(c.b, x, select_clamped(c)),
                    c.operand("fill", x.dtype()));
}

Object masked_accumulate(Call& c) {
  const Value values = c.b.select(c.tensor("mask"), c.operand("values", c.self().dtype()), 0);
  return scatter(c.b, c.self(), select_clamped(c), values, Op::kAdd);
}

Op combiner_named(const std::string& name) {
  if (name == "sum" || name == "add" || name == "mean") return Op::kAdd;
  if (name == "prod" || name == "multiply") return Op::kMul;
  if (name == "amax") return Op::kMax;
  if (name == "amin") return Op::kMin;
  throw InputError("unknown reduction '{}'", name);
}

// `write(x, updates, combiner)` scatters to the same places each time.
template <typename Write>
Value scatter_reducing(Call& c, Value updates, const Write& write) {
  Builder& b = c.b;
  Value x = c.self();
  const std::string reduction = c.text("reduce");
  const Op combiner = combiner_named(reduction);
  if (reduction == "mean") {
    x = ops::widen(b, x);
    updates = ops::widen(b, updates);
  }
  const bool includes_self = !c.has("include_self") || c.flag("include_self");
  if (!includes_self)
    x = write(x, b.fill(identity_of(combiner, x.dtype()), updates.shape()), std::nullopt);
  x = write(x, updates, combiner);
  if (reduction != "mean") return x;
  const Value before = b.fill(DType::kI32, includes_self ? 1 : 0, x.shape());
  const Value counts = write(before, b.fill(DType::kI32, 1, updates.shape()), Op::kAdd);
  const Value divisor = b.cast(b.max(counts, 1), x.dtype());
  if (!is_float(x.dtype())) return ops::floor_divide(b, x, divisor);
  return b.cast(b.div(x, divisor), c.self().dtype());
}

Value scatter_elements(Call& c, std::optional<Op> combiner) {
  const int axis = c.axis("dim", c.self().rank());
  const Value updates = c.operand(c.either("src", "value"), c.self().dtype());
  const Value index = strict_index(c, "index");
  const auto write = [&](Value x, Value values, std::optional<Op> op) {
    return ops::scatter_elements(c.b, x, index, values, axis, op);
  };
  return c.has("reduce") ? scatter_reducing(c, updates, write) : write(c.self(), updates, combiner);
}

Object index_reduce(Call& c) {
  const Selection at = select_along(c, c.self(), strict_index(c, "index"));
  return scatter_reducing(c, c.tensor("source"), [&](Value x, Value values, std::optional<Op> op) {
    return scatter(c.b, x, at, values, op);
  });
}

Object index_select(Call& c) {
  const Value x = c.self();
  const Value index = ops::flatten(c.b, strict_index(c, "index"), 0, -1);
  if (x.rank() == 0) return c.b.reshape(c.b.take(c.b.reshape(x, {1}), index, 0), {});
  return c.b.take(x, index, c.axis("dim", x.rank()));
}

Object take_along_dim(Call& c) {
  const Value x = c.self();
  const Value indices = c.tensor("indices");
  if (!c.has("dim")) {
    const Value positions = ops::flatten(c.b, strict_index(c, "indices"), 0, -1);
    return c.b.take(ops::flatten(c.b, x, 0, -1), positions, 0);
  }
  const int axis = c.axis("dim", x.rank());
  ops::expect_rank(indices, x.rank(), "the indices");
  Shape shape = x.shape();
  shape[axis] = 1;
  shape = c.b.broadcast_shape(shape, indices.shape());
  const Value spread = c.b.broadcast_to(indices, shape);
  shape[axis] = x.size(axis);
  return ops::gather_elements(c.b, c.b.broadcast_to(x, shape), spread, axis);
}

Object masked_select(Call& c) {
  const Shape shape = c.b.broadcast_shape(c.self().shape(), c.tensor("mask").shape());
  const Value positions = ops::nonzero_positions(c.b, c.b.broadcast_to(c.tensor("mask"), shape));
  return c.b.take(ops::flatten(c.b, c.b.broadcast_to(c.self(), shape), 0, -1), positions, 0);
}

// The nth chosen element takes the nth of the source. The others read a spare one ahead of it.
Object masked_scatter(Call& c) {
  Builder& b = c.b;
  const Shape shape = b.broadcast_shape(c.self().shape(), c.tensor("mask").shape());
  const Value mask = b.broadcast_to(c.operand("mask", DType::kBool), shape);
  const Value ranks = b.scan(Op::kAdd, b.cast(ops::flatten(b, mask, 0, -1), DType::kI64), 0);
  const Value source = ops::flatten(b, c.tensor("source"), 0, -1);
  const Value padded = b.pad(source, {1}, {0}, Scalar::from_int(source.dtype(), 0));
  return b.select(mask, b.take(padded, b.reshape(ranks, shape), 0), c.self());
}

Object nonzero_per_axis(Call& c) {
  const Value x = c.self().rank() == 0 ? c.b.reshape(c.self(), {1}) : c.self();
  const Value coordinates = ops::nonzero(c.b, x);
  List columns;
  columns.reserve(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    columns.emplace_back(ops::pick(c.b, coordinates, 1, axis));
  return columns;
}

Value count_beyond(Builder& b, Value indices, Size at_least) {
  const Value largest =
      b.reduce(Op::kMax, b.cast(indices, DType::kI64), ops::axes_from(0, indices.rank()));
  return b.max(b.add(b.max(largest, -1), 1), at_least);
}

Object one_hot(Call& c) {
  Size classes = c.size("num_classes");
  if (classes == -1)
    classes = c.b.read_sizes(count_beyond(c.b, c.self(), 0), {0, kUnbounded}).front();
  const Value labels = c.b.unsqueeze(ops::checked_below(c.b, c.self(), classes), -1);
  return c.b.cast(c.b.equal(labels, c.b.iota({classes}, 0)), DType::kI64);
}

Object bincount(Call& c) {
  const Value x = c.self();
  const Size bins =
      c.b.read_sizes(count_beyond(c.b, x, c.size("minlength")), {0, kUnbounded}).front();
  Value weights = c.has("weights") ? c.tensor("weights") : c.b.fill(DType::kI64, 1, x.shape());
  if (c.has("weights") && weights.dtype() != DType::kF32) weights = c.b.cast(weights, DType::kF64);
  return c.b.scatter(c.b.fill(weights.dtype(), 0, {bins}), weights, {ops::from_start(c.b, x)},
                     {kIndexed}, Op::kAdd);
}

// For each of `length` places, which run it lies in, given where each run but the first starts.
Value run_of_each(Builder& b, Value starts, Size length) {
  const Value marks =
      b.scatter(b.fill(DType::kI64, 0, {length + 1}), b.fill(DType::kI64, 1, starts.shape()),
                {ops::from_start(b, starts)}, {kIndexed}, Op::kAdd);
  return b.narrow(b.scan(Op::kAdd, marks, 0), 0, 0, length);
}

// 0 repeated repeats[0] times, then 1, and so on.
Value repeated_positions(Call& c, Value repeats) {
  repeats = c.b.cast(repeats, DType::kI64);
  const Size total =
      c.has("output_size")
          ? c.size("output_size")
          : c.b.read_sizes(c.b.reduce(Op::kAdd, repeats, {0}), {0, kUnbounded}).front();
  return run_of_each(c.b, c.b.scan(Op::kAdd, ops::checked_below(c.b, repeats, total + 1), 0),
                     total);
}

Object repeat_interleave(Call& c) {
  const Value x = c.has("dim") ? c.self() : ops::flatten(c.b, c.self(), 0, -1);
  const int axis = c.has("dim") ? c.axis("dim", x.rank()) : 0;
  if (!c.is_tensor("repeats")) return ops::repeat_interleave(c.b, x, axis, c.size("repeats"));
  return c.b.take(x, repeated_positions(c, c.b.broadcast_to(c.tensor("repeats"), {x.size(axis)})),
                  axis);
}

Object embedding_bag(Call& c) {
  constexpr int64_t kMean = 1;
  constexpr int64_t kMaximum = 2;
  Builder& b = c.b;
  const Value indices = c.tensor("indices");
  const Value offsets = c.tensor("offsets");
  ops::expect_rank(indices, 1, "the indices");
  const Size bags = offsets.size(0) - (c.flag("include_last_offset") ? 1 : 0);
  // Padding, and whatever lies past the last offset, goes to a spare bag.
  Value bag = run_of_each(b, b.slice(offsets, 0, 1, offsets.size(0)), indices.size(0));
  if (c.has("padding_idx")) bag = b.select(b.equal(indices, c.size("padding_idx")), bags, bag);
  Value rows = ops::widen(b, b.take(c.tensor("weight"), strict_index(c, "indices"), 0));
  if (c.has("per_sample_weights"))
    rows = b.mul(rows, b.unsqueeze(c.operand("per_sample_weights", rows.dtype()), 1));

  const auto pooled = [&](Op combiner, Value values) {
    const Value start = b.fill(identity_of(combiner, values.dtype()), {bags + 1, values.size(1)});
    return b.narrow(b.scatter(start, values, {b.unsqueeze(bag, 1)}, {kIndexed, 1}, combiner), 0, 0,
                    bags);
  };
  const int64_t mode = c.integer("mode");
  const Value counts = pooled(Op::kAdd, b.fill(DType::kI32, 1, {indices.size(0), 1}));
  Value result = pooled(mode == kMaximum ? Op::kMax : Op::kAdd, rows);
  if (mode == kMaximum) result = b.select(b.less(0, counts), result, 0);
  if (mode == kMean) result = b.div(result, b.cast(b.max(counts, 1), result.dtype()));
  return List{b.cast(result, c.self().dtype()), only_for_training(), only_for_training(),
              only_for_training()};
}

void add_scatters(OperatorTable& t) {
  t.add("index_put _unsafe_index_put", "self, indices, values, accumulate=False", kKeepsLayout,
        index_put);
  t.add("_index_put_impl", "self, indices, values, accumulate=False, unsafe=False", kKeepsLayout,
        index_put);
  const auto overwrite = [](Call& c) { return scatter_elements(c, std::nullopt); };
  t.add("scatter.src", "self, dim, index, src", kKeepsLayout, overwrite);
  t.add("scatter.value", "self, dim, index, value", kKeepsLayout, overwrite);
  t.add("scatter.reduce", "self, dim, index, src, reduce", kKeepsLayout, overwrite);
  t.add("scatter.value_reduce", "self, dim, index, value, reduce", kKeepsLayout, overwrite);
  t.add("scatter_reduce.two", "self, dim, index, src, reduce, include_self=True", kKeepsLayout,
        overwrite);
  t.add("scatter_add", "self, dim, index, src", kKeepsLayout,
        [](Call& c) { return scatter_elements(c, Op::kAdd); });
  t.add("index_copy", "self, dim, index, source", kKeepsLayout, [](Call& c) {
    const Selection at = select_along(c, c.self(), strict_index(c, "index"));
    return scatter(c.b, c.self(), at, c.operand("source", c.self().dtype()));
  });
  t.add("index_fill.int_Scalar|int_Tensor", "self, dim, index, value", kKeepsLayout, [](Call& c) {
    const Selection at = select_along(c, c.self(), c.tensor("index"));
    return scatter(c.b, c.self(), at, c.operand("value", c.self().dtype()));
  });
  t.add("index_add", "self, dim, index, source, alpha=1", kKeepsLayout, [](Call& c) {
    const Value updates = ops::scaled(c.b, c.tensor("source"), c.number("alpha"));
    return scatter(c.b, c.self(), select_along(c, c.self(), strict_index(c, "index")), updates,
                   Op::kAdd);
  });
  t.add("index_reduce", "self, dim, index, source, reduce, include_self=True", kKeepsLayout,
        index_reduce);
  t.add("_unsafe_masked_index_put_accumulate", "self, mask, indices, values", kKeepsLayout,
        masked_accumulate);
  t.add("masked_scatter", "self, mask, source", kPlain, masked_scatter);
  t.add("bincount", "self, weights=None, minlength=0", kPlain, bincount);
}

}  // namespace

void add_indexing(OperatorTable& t) {
  add_scatters(t);
  t.add("index.Tensor _unsafe_index.Tensor", "self, indices", kPlain, [](Call& c) {
    return gather(c.b, c.self(), select_by(c.b, c.self(), index_per_axis(c, c.self())));
  });
  t.add("_unsafe_masked_index", "self, mask, indices, fill", kPlain, masked_index);
  t.add("index_select", "self, dim, index", kPlain, index_select);
  t.add("gather", "self, dim, index, sparse_grad=False", kPlain, [](Call& c) {
    return ops::gather_elements(c.b, c.self(), strict_index(c, "index"),
                                c.axis("dim", c.self().rank()));
  });
  t.add("take", "self, index", kPlain,
        [](Call& c) { return c.b.take(ops::flatten(c.b, c.self(), 0, -1), c.tensor("index"), 0); });
  t.add("take_along_dim", "self, indices, dim=None", kPlain, take_along_dim);
  t.add("embedding", "weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False",
        kPlain,
        [](Call& c) { return c.b.take(c.tensor("weight"), strict_index(c, "indices"), 0); });
  t.add("embedding_bag.default|padding_idx _embedding_bag _embedding_bag_forward_only",
        "weight, indices, offsets, scale_grad_by_freq=False, mode=0, sparse=False, "
        "per_sample_weights=None, include_last_offset=False, padding_idx=-1",
        kPlain, embedding_bag);
  t.add("masked_select", "self, mask", kPlain, masked_select);
  t.add("nonzero argwhere", "self", kPlain, [](Call& c) { return ops::nonzero(c.b, c.self()); });
  t.add("nonzero_numpy", "self", kPlain, nonzero_per_axis);
  t.add("where", "condition", kPlain, nonzero_per_axis);
  t.add("one_hot", "self, num_classes=-1", kPlain, one_hot);
  t.add("repeat_interleave.self_int|self_Tensor", "self, repeats, dim=None, output_size=None",
        kPlain, repeat_interleave);
  t.add("repeat_interleave.Tensor", "repeats, output_size=None", kPlain,
        [](Call& c) { return c.b.cast(repeated_positions(c, c.self()), c.self().dtype()); });
}

}  // namespace graphc::fx
