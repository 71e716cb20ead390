// The operators whose results alias their input, and those that write through such a view.
#include <algorithm>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/aten/viewer.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

TensorId slice(Call& c, const Viewer& x) {
  const int axis = x.axis("dim");
  return x.slice(axis, c.size_or("start", 0), c.size_or("end", x.shape()[axis]), c.size("step"));
}

TensorId select(Call& c, const Viewer& x) {
  return x.select(x.axis("dim"), c.size("index"));
}

TensorId diagonal(Call& c, const Viewer& x) {
  return x.diagonal(c.size("offset"), x.axis("dim1"), x.axis("dim2"));
}

TensorId as_strided(Call& c, TensorId x) {
  const Size offset = c.size_or("storage_offset", c.memory.offset(x));
  return c.memory.as_strided(x, c.sizes("size"), c.sizes("stride"), offset);
}

// A copy of `self`, with `src` written through the view that `make_view` makes of it.
template <typename MakeView>
Object scatter_through(Call& c, const MakeView& make_view) {
  const Value x = c.self();
  const AxisOrder order = order_of(x.shape(), c.memory.strides(c.self_id()));
  const TensorId copy =
      c.memory.create(x, dense_strides(x.shape(), order), c.memory.is_state(c.self_id()));
  const TensorId part = make_view(copy);
  c.memory.write(part, c.b.broadcast_to(c.operand("src", x.dtype()), c.memory.type(part).shape));
  return copy;
}

template <TensorId (*kView)(Call&, const Viewer&)>
Object scatter_into(Call& c) {
  return scatter_through(c, [&](TensorId copy) { return kView(c, Viewer(c, copy)); });
}

Object squeeze(Call& c) {
  const Viewer x(c);
  const std::vector<int> axes = c.has("dim") ? c.axes("dim", x.rank()) : row_major_order(x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = x.shape()[axis];
    if (std::ranges::count(axes, axis) > 0) {
      if (size == 1) continue;
      c.b.require(1 - is_equal(size, 1),
                  "the graph was traced for an axis that is not squeezed away");
    }
    shape.push_back(size);
  }
  return x.view(shape);
}

Object flatten_axes(Call& c) {
  const Viewer x(c);
  if (x.rank() == 0) return x.view({1});
  const auto first = x.shape().begin() + x.axis("start_dim");
  const auto last = x.shape().begin() + x.axis("end_dim");
  if (last < first) throw InputError("start_dim lies after end_dim");
  Shape shape(x.shape().begin(), first);
  shape.push_back(product({first, last + 1}));
  shape.insert(shape.end(), last + 1, x.shape().end());
  return x.reshape(shape);
}

Object unflatten(Call& c) {
  const Viewer x(c);
  const int axis = x.axis("dim");
  const Shape sizes = ops::inferred_shape(c.sizes("sizes"), x.shape()[axis]);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return x.view(shape);
}

Object move_axes(Call& c) {
  const Viewer x(c);
  if (x.rank() == 0) return x.permute({});
  const std::vector<int> sources = c.axes("source", x.rank());
  const std::vector<int> targets = c.axes("destination", x.rank());
  if (sources.size() != targets.size()) throw InputError("each axis needs one destination");
  std::vector<int> order(x.rank(), -1);
  for (size_t i = 0; i < sources.size(); ++i) order[targets[i]] = sources[i];
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(sources, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return x.permute(order);
}

Object reverse_axes(Call& c) {
  std::vector<int> order = row_major_order(Viewer(c).rank());
  std::ranges::reverse(order);
  return Viewer(c).permute(order);
}

Object narrow(Call& c) {
  const Viewer x(c);
  const Size size = x.shape()[x.axis("dim")];
  const Size start = c.size("start") + size * is_less(c.size("start"), 0);
  const Size length = c.size("length");
  c.b.require(is_less_equal(0, min(start, length)) * is_less_equal(start + length, size),
              "the narrowed part must lie inside the axis");
  return x.narrow(x.axis("dim"), start, length);
}

// Tracing fixed how many pieces there are.
int64_t piece_count(Call& c, Size count) {
  const int64_t pieces = count.constant().value_or(static_cast<int64_t>(c.result_count));
  if (pieces < 0) throw InputError("there cannot be {} pieces", pieces);
  limits::kListItems.check(pieces);
  c.b.require(is_equal(count, pieces), fmt::format("the graph was traced for {} pieces", pieces));
  return pieces;
}

List split_evenly(Call& c, Size length, int64_t pieces) {
  const Viewer x(c);
  const int axis = x.axis("dim");
  Shape lengths(pieces, length);
  if (pieces > 0) lengths.back() = x.shape()[axis] - length * (pieces - 1);
  return x.split(axis, lengths);
}

Object split(Call& c) {
  const Viewer x(c);
  const Size length = c.size("split_size");
  const Size count = max(ceil_div(x.shape()[x.axis("dim")], max(length, 1)), 1);
  return split_evenly(c, length, piece_count(c, count));
}

Object chunk(Call& c) {
  const Viewer x(c);
  const Size size = x.shape()[x.axis("dim")];
  if (c.integer("chunks") < 1) throw InputError("there must be at least one chunk");
  const Size length = ceil_div(size, c.size("chunks"));
  const Size count =
      graphc::select(is_equal(size, 0), c.size("chunks"), ceil_div(size, max(length, 1)));
  return split_evenly(c, length, piece_count(c, count));
}

Object tensor_split(Call& c) {
  const Viewer x(c);
  const int axis = x.axis("dim");
  const Size size = x.shape()[axis];
  Shape ends = c.sizes("indices");
  const int64_t sections = c.has("sections") ? piece_count(c, c.size("sections")) : 0;
  for (int64_t i = 1; i < sections; ++i) {
    ends.push_back(i * floor_div(size, sections) + min(i, mod(size, sections)));
  }
  ends.push_back(size);
  List pieces;
  pieces.reserve(ends.size());
  for (size_t i = 0; i < ends.size(); ++i)
    pieces.emplace_back(x.slice(axis, i ? ends[i - 1] : 0, ends[i]));
  return pieces;
}

Object unbind(Call& c) {
  const Viewer x(c);
  List slices(piece_count(c, x.shape()[x.axis("dim")]));
  for (int64_t i = 0; i < std::ssize(slices); ++i) slices[i] = x.select(x.axis("dim"), i);
  return slices;
}

Object unfold(Call& c) {
  const Viewer x(c);
  const int axis = x.axis("dimension");
  const Size size = c.size("size");
  const Size step = c.size("step");
  c.b.require(is_less_equal(0, size) * is_less_equal(size, x.shape()[axis]) * is_less(0, step),
              "the window must fit in the axis, and its step must be positive");
  Shape shape = ops::joined(x.shape(), {size});
  shape[axis] = floor_div(shape[axis] - size, step) + 1;
  return c.memory.view(c.self_id(), shape, [=](Shape at) {
    at[axis] = at[axis] * step + at.back();
    at.pop_back();
    return at;
  });
}

Object broadcast_in_dim(Call& c) {
  const Shape shape = c.sizes("shape");
  const std::vector<int> axes = c.axes("broadcast_dimensions", static_cast<int>(shape.size()));
  const Viewer x(c);
  if (axes.size() != x.shape().size()) throw InputError("each axis needs a place in the result");
  Shape aligned(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) aligned.at(axes[i]) = x.shape()[i];
  return Viewer(c, x.view(aligned)).expand(shape);
}

void add_reshapes(OperatorTable& t) {
  t.add("view _unsafe_view", "self, size", kView,
        [](Call& c) { return Viewer(c).view(c.sizes("size")); });
  t.add("_reshape_alias", "self, size, stride", kView,
        [](Call& c) { return Viewer(c).view(c.sizes("size")); });
  t.add("view_as", "self, other", kView,
        [](Call& c) { return Viewer(c).view(c.tensor("other").shape()); });
  t.add("reshape", "self, shape", kView,
        [](Call& c) { return Viewer(c).reshape(c.sizes("shape")); });
  t.add("reshape_as", "self, other", kView,
        [](Call& c) { return Viewer(c).reshape(c.tensor("other").shape()); });
  t.add("ravel", "self", kView, [](Call& c) { return Viewer(c).reshape({-1}); });
  t.add("flatten.using_ints", "self, start_dim=0, end_dim=-1", kView, flatten_axes);
  t.add("unflatten.int", "self, dim, sizes", kView, unflatten);
  t.add("squeeze", "self", kView, squeeze);
  t.add("squeeze.dim|dims", "self, dim", kView, squeeze);
  t.add("unsqueeze", "self, dim", kView, [](Call& c) {
    Shape shape = Viewer(c).shape();
    shape.insert(shape.begin() + c.axis("dim", Viewer(c).rank() + 1), 1);
    return Viewer(c).view(shape);
  });
  t.add("atleast_1d", "self", kView, [](Call& c) {
    const Viewer x(c);
    return x.view(x.rank() < 1 ? Shape{1} : x.shape());
  });
  t.add("atleast_2d", "self", kView, [](Call& c) {
    const Viewer x(c);
    return x.view(x.rank() < 2 ? Shape{1, product(x.shape())} : x.shape());
  });
  t.add("expand", "self, size, implicit=False", kView,
        [](Call& c) { return Viewer(c).expand(c.sizes("size")); });
  t.add("broadcast_to", "self, size", kView,
        [](Call& c) { return Viewer(c).expand(c.sizes("size")); });
  t.add("expand_as", "self, other", kView,
        [](Call& c) { return Viewer(c).expand(c.tensor("other").shape()); });
  t.add("prims::broadcast_in_dim", "a, shape, broadcast_dimensions", kView, broadcast_in_dim);
}

void add_permutations(OperatorTable& t) {
  t.add("permute", "self, dims", kView,
        [](Call& c) { return Viewer(c).permute(c.axes("dims", Viewer(c).rank())); });
  const auto transpose = [](Call& c) {
    const Viewer x(c);
    return x.transpose(c.axis(c.either("dim0", "axis0"), x.rank()),
                       c.axis(c.either("dim1", "axis1"), x.rank()));
  };
  t.add("transpose.int transpose_ swapdims", "self, dim0, dim1", kView, transpose);
  t.add("swapaxes", "self, axis0, axis1", kView, transpose);
  t.add("t numpy_T matrix_H", "self", kView, reverse_axes);
  t.add("mT mH adjoint", "self", kView, [](Call& c) {
    const Viewer x(c);
    return x.transpose(normalize_axis(-2, x.rank()), x.rank() - 1);
  });
  t.add("movedim.int|intlist moveaxis.int|intlist", "self, source, destination", kView, move_axes);
}

}  // namespace

void add_views(OperatorTable& t) {
  add_reshapes(t);
  add_permutations(t);
  t.add("alias detach lift_fresh resolve_conj resolve_neg positive conj real", "self", kView,
        [](Call& c) { return Viewer(c).transpose(0, 0); });
  t.add("slice.Tensor", "self, dim=0, start=None, end=None, step=1", kView,
        [](Call& c) { return slice(c, Viewer(c)); });
  t.add("select.int", "self, dim, index", kView, [](Call& c) { return select(c, Viewer(c)); });
  t.add("narrow.default|Tensor", "self, dim, start, length", kView, narrow);
  t.add("diagonal", "self, offset=0, dim1=0, dim2=1", kView,
        [](Call& c) { return diagonal(c, Viewer(c)); });
  t.add("unfold", "self, dimension, size, step", kView, unfold);
  t.add("as_strided", "self, size, stride, storage_offset=None", kView,
        [](Call& c) { return as_strided(c, c.self_id()); });
  t.add("resize", "self, size, memory_format=None", kView, [](Call& c) {
    const Shape shape = c.sizes("size");
    return c.memory.as_strided(c.self_id(), shape, row_major_strides(shape),
                               c.memory.offset(c.self_id()));
  });

  t.add("split.Tensor unsafe_split.Tensor", "self, split_size, dim=0", kView, split);
  const auto split_with_sizes = [](Call& c) {
    return Viewer(c).split(Viewer(c).axis("dim"), c.sizes(c.either("split_size", "split_sizes")));
  };
  t.add("split.sizes", "self, split_size, dim=0", kView, split_with_sizes);
  t.add("split_with_sizes unsafe_split_with_sizes", "self, split_sizes, dim=0", kView,
        split_with_sizes);
  t.add("chunk unsafe_chunk", "self, chunks, dim=0", kView, chunk);
  t.add("tensor_split.sections", "self, sections, dim=0", kView, tensor_split);
  t.add("tensor_split.indices", "self, indices, dim=0", kView, tensor_split);
  t.add("unbind.int", "self, dim=0", kView, unbind);

  t.add("slice_scatter", "self, src, dim=0, start=None, end=None, step=1", kPlain,
        scatter_into<slice>);
  t.add("select_scatter", "self, src, dim, index", kPlain, scatter_into<select>);
  t.add("diagonal_scatter", "self, src, offset=0, dim1=0, dim2=1", kPlain, scatter_into<diagonal>);
  t.add("as_strided_scatter", "self, src, size, stride, storage_offset=None", kPlain, [](Call& c) {
    return scatter_through(c, [&](TensorId copy) { return as_strided(c, copy); });
  });
}

}  // namespace graphc::fx
