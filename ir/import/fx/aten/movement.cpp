// Operators that copy elements to places that sizes alone decide.
#include "ir/ops/movement.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/aten/viewer.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

std::vector<Value> promoted_pieces(Call& c) {
  std::vector<Value> pieces = c.tensors("tensors");
  if (pieces.empty()) throw InputError("there are no tensors");
  DType dtype = pieces.front().dtype();
  for (const Value piece : pieces) dtype = promote_types(dtype, piece.dtype());
  for (Value& piece : pieces) piece = c.b.cast(piece, dtype);
  return pieces;
}

Object concatenate(Call& c) {
  std::vector<Value> pieces = promoted_pieces(c);
  // torch.tensor([]) joins tensors of any shape.
  const Value first = pieces.front();
  std::erase_if(pieces, [](Value piece) { return piece.shape() == Shape{0}; });
  return pieces.empty() ? first : c.b.concat(pieces, c.axis("dim", pieces.front().rank()));
}

// Pieces with fewer than `rank` axes first get leading ones of size 1.
Value concatenate_at_least(Call& c, int rank, int axis) {
  std::vector<Value> pieces = promoted_pieces(c);
  for (Value& piece : pieces) {
    while (piece.rank() < rank) piece = c.b.unsqueeze(piece, 0);
  }
  return c.b.concat(pieces, std::min(axis, pieces.front().rank() - 1));
}

Object repeat(Call& c) {
  Value x = c.self();
  Shape repeats = c.sizes(c.either("repeats", "dims"));
  while (x.rank() < std::ssize(repeats)) x = c.b.unsqueeze(x, 0);
  repeats.insert(repeats.begin(), x.rank() - repeats.size(), 1);
  return ops::tile(c.b, x, repeats);
}

Object roll(Call& c) {
  Value x = c.self();
  const std::vector<int64_t> axes = c.integers("dims");
  const Shape shifts = c.sizes("shifts");
  if (shifts.size() != std::max<size_t>(axes.size(), 1))
    throw InputError("each axis needs one shift");
  if (axes.empty()) {
    return c.b.reshape(ops::roll(c.b, ops::flatten(c.b, x, 0, -1), 0, shifts[0]), x.shape());
  }
  for (size_t i = 0; i < axes.size(); ++i)
    x = ops::roll(c.b, x, normalize_axis(axes[i], x.rank()), shifts[i]);
  return x;
}

Object rotate(Call& c) {
  Value x = c.self();
  const std::vector<int> axes = c.axes("dims", x.rank());
  if (axes.size() != 2) throw InputError("a rotation needs two axes");
  std::vector<int> order = ops::axes_from(0, x.rank());
  std::swap(order[axes[0]], order[axes[1]]);
  for (int64_t turns = mod(c.integer("k"), 4).value(); turns > 0; --turns) {
    x = c.b.transpose(ops::flip(c.b, x, {axes[1]}), order);
  }
  return x;
}

// The amounts come in pairs, from the last axis backwards.
Value pad(Call& c, std::string_view mode) {
  const Value x = c.self();
  const Shape amounts = c.sizes(c.either("pad", "padding"));
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.rank()) {
    throw InputError("{} amounts of padding do not fit {}", amounts.size(), x.type().to_string());
  }
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  for (size_t i = 0; i < amounts.size() / 2; ++i) {
    low[x.rank() - 1 - i] = amounts[2 * i];
    high[x.rank() - 1 - i] = amounts[2 * i + 1];
  }
  if (mode == "reflect") return ops::pad(c.b, x, low, high, ops::PadMode::kReflect);
  if (mode == "replicate") return ops::pad(c.b, x, low, high, ops::PadMode::kEdge);
  if (mode == "circular") return ops::pad(c.b, x, low, high, ops::PadMode::kWrap);
  if (mode != "constant") throw InputError("unknown padding mode '{}'", mode);
  const Value filler = c.has("value") ? c.operand("value", x.dtype()) : c.b.fill(x.dtype(), 0);
  return ops::pad_constant(c.b, x, low, high, filler);
}

// These take any number of leading axes.
Value shuffle_pixels(Call& c, Value (*shuffle)(Builder&, Value, int64_t, bool), Call::Key factor) {
  const Value x = c.self();
  const auto image = x.shape().begin() + normalize_axis(-3, x.rank());
  const Shape leading(x.shape().begin(), image);
  const Value batch = c.b.reshape(x, {product(leading), image[0], image[1], image[2]});
  const Value y = shuffle(c.b, batch, c.integer(factor), true);
  return c.b.reshape(y, ops::joined(leading, {y.size(1), y.size(2), y.size(3)}));
}

Object shuffle_channels(Call& c) {
  const Value x = c.self();
  const Size groups = c.size("groups");
  const Size each = floor_div(x.size(1), groups);
  c.b.unify(each * groups, x.size(1), "the channels and a multiple of the groups");
  return c.b.view(x, x.shape(), [&](Shape at) {
    at[1] = mod(at[1], groups) * each + floor_div(at[1], groups);
    return at;
  });
}

Value embed_diagonal(Call& c, Size offset, int64_t first, int64_t second) {
  const Value x = c.self();
  const int rows = normalize_axis(first, x.rank() + 1);
  const int columns = normalize_axis(second, x.rank() + 1);
  const Size side = x.size(-1) + max(offset, -offset);
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  shape.insert(shape.begin() + std::min<ptrdiff_t>(std::min(rows, columns), std::ssize(shape)),
               side);
  shape.insert(shape.begin() + std::max(rows, columns), side);
  const TensorId result = c.memory.create(c.b.fill(x.dtype(), 0, shape));
  c.memory.write(Viewer(c, result).diagonal(offset, rows, columns), x);
  return c.memory.read(result);
}

Object diag(Call& c) {
  if (c.self().rank() == 1) return embed_diagonal(c, c.size("diagonal"), 0, 1);
  ops::expect_rank(c.self(), 2, "the input");
  return c.memory.read(Viewer(c).diagonal(c.size("diagonal"), 0, 1));
}

std::vector<Viewer> viewers(Call& c) {
  std::vector<Viewer> all;
  for (const Object& item : c.list("tensors")) {
    all.emplace_back(c,
                     item.is<TensorId>() ? *item.get<TensorId>() : c.memory.create(c.value(item)));
  }
  return all;
}

List meshgrid(Call& c) {
  const std::vector<Viewer> vectors = viewers(c);
  std::vector<int> places = ops::axes_from(0, static_cast<int>(vectors.size()));
  if (c.text("indexing") == "xy" && vectors.size() > 1) std::swap(places[0], places[1]);
  Shape shape(vectors.size());
  for (size_t i = 0; i < vectors.size(); ++i) shape[places[i]] = product(vectors[i].shape());
  List grids;
  for (size_t i = 0; i < vectors.size(); ++i) {
    Shape aligned(shape.size(), 1);
    aligned[places[i]] = shape[places[i]];
    grids.emplace_back(Viewer(c, vectors[i].view(aligned)).expand(shape));
  }
  return grids;
}

Object cartesian_product(Call& c) {
  std::vector<Value> grids;
  for (const Object& grid : meshgrid(c)) grids.push_back(c.value(grid));
  if (grids.size() == 1) return grids.front();
  return ops::flatten(c.b, ops::stack(c.b, grids, -1), 0, -2);
}

Object broadcast_tensors(Call& c) {
  const std::vector<Viewer> tensors = viewers(c);
  Shape shape;
  for (const Viewer& x : tensors) shape = c.b.broadcast_shape(shape, x.shape());
  List results;
  results.reserve(tensors.size());
  for (const Viewer& x : tensors) results.emplace_back(x.expand(shape));
  return results;
}

Object difference(Call& c) {
  Value x = c.self();
  const int axis = c.axis("dim", x.rank());
  if (c.has("prepend")) x = c.b.concat({c.operand("prepend", x.dtype()), x}, axis);
  if (c.has("append")) x = c.b.concat({x, c.operand("append", x.dtype())}, axis);
  limits::kOperatorRepeats.check(c.integer("n"));
  for (int64_t order = c.integer("n"); order > 0 && x.size(axis) != 0; --order) {
    const Size length = max(x.size(axis) - 1, 0);
    x = c.b.binary(x.dtype() == DType::kBool ? Op::kXor : Op::kSub, c.b.narrow(x, axis, 1, length),
                   c.b.narrow(x, axis, 0, length));
  }
  return x;
}

}  // namespace

void add_movement(OperatorTable& t) {
  t.add("cat concat concatenate", "tensors, dim=0", kKeepsLayout, concatenate);
  t.add("stack", "tensors, dim=0", kPlain, [](Call& c) {
    const std::vector<Value> pieces = promoted_pieces(c);
    return ops::stack(c.b, pieces, c.axis("dim", pieces.front().rank() + 1));
  });
  t.add("hstack", "tensors", kPlain, [](Call& c) { return concatenate_at_least(c, 1, 1); });
  t.add("vstack row_stack", "tensors", kPlain,
        [](Call& c) { return concatenate_at_least(c, 2, 0); });
  t.add("column_stack", "tensors", kPlain, [](Call& c) {
    std::vector<Value> pieces = promoted_pieces(c);
    for (Value& piece : pieces) {
      if (piece.rank() < 2) piece = c.b.reshape(piece, {piece.type().element_count(), 1});
    }
    return c.b.concat(pieces, 1);
  });
  t.add("repeat", "self, repeats", kPlain, repeat);
  t.add("tile", "self, dims", kPlain, repeat);
  const auto flip = [](Call& c) {
    return c.self().rank() == 0 ? c.self()
                                : ops::flip(c.b, c.self(), c.axes("dims", c.self().rank()));
  };
  t.add("flip", "self, dims", kKeepsLayout, flip);
  t.add("prims::rev", "a, dims", kKeepsLayout, flip);
  t.add("flipud", "self", kKeepsLayout, [](Call& c) { return ops::flip(c.b, c.self(), {0}); });
  t.add("fliplr", "self", kKeepsLayout, [](Call& c) { return ops::flip(c.b, c.self(), {1}); });
  t.add("roll", "self, shifts, dims=[]", kPlain, roll);
  t.add("rot90", "self, k=1, dims=[0, 1]", kPlain, rotate);

  t.add("pad", "self, pad, mode='constant', value=None", kKeepsLayout,
        [](Call& c) { return pad(c, c.text("mode")); });
  t.add("constant_pad_nd", "self, pad, value=0", kKeepsLayout,
        [](Call& c) { return pad(c, "constant"); });
  t.add("reflection_pad1d reflection_pad2d reflection_pad3d", "self, padding", kKeepsLayout,
        [](Call& c) { return pad(c, "reflect"); });
  t.add("replication_pad1d replication_pad2d replication_pad3d", "self, padding", kKeepsLayout,
        [](Call& c) { return pad(c, "replicate"); });

  t.add("triu", "self, diagonal=0", kPlain,
        [](Call& c) { return ops::triangle(c.b, c.self(), true, c.size("diagonal")); });
  t.add("tril", "self, diagonal=0", kPlain,
        [](Call& c) { return ops::triangle(c.b, c.self(), false, c.size("diagonal")); });
  t.add("diag", "self, diagonal=0", kPlain, diag);
  t.add("diag_embed", "self, offset=0, dim1=-2, dim2=-1", kPlain, [](Call& c) {
    return embed_diagonal(c, c.size("offset"), c.integer("dim1"), c.integer("dim2"));
  });
  t.add("pixel_shuffle", "self, upscale_factor", kKeepsLayout,
        [](Call& c) { return shuffle_pixels(c, ops::depth_to_space, "upscale_factor"); });
  t.add("pixel_unshuffle", "self, downscale_factor", kKeepsLayout,
        [](Call& c) { return shuffle_pixels(c, ops::space_to_depth, "downscale_factor"); });
  t.add("channel_shuffle", "self, groups", kKeepsLayout, shuffle_channels);
  t.add("meshgrid.default|indexing", "tensors, indexing=None", kView,
        [](Call& c) { return meshgrid(c); });
  t.add("cartesian_prod", "tensors", kPlain, cartesian_product);
  t.add("broadcast_tensors", "tensors", kView, broadcast_tensors);
  t.add("diff", "self, n=1, dim=-1, prepend=None, append=None", kPlain, difference);
}

}  // namespace graphc::fx
