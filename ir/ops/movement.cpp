#include "ir/ops/movement.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/index_map.h"

namespace graphc::ops {
namespace {

// A view that changes one axis.
template <typename Source>
Value remap_axis(Builder& b, Value x, int axis, Size length, const Source& source) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape[axis] = length;
  return b.view(x, shape, [&](Shape at) {
    at[axis] = source(at[axis]);
    return at;
  });
}

Size magnitude(Size x) {
  return max(x, -x);
}

// The position in an axis of `size` elements that a position outside it stands for.
Size folded(Size position, Size size, Size widest_pad, PadMode mode) {
  const Size last = size - 1;
  if (mode == PadMode::kEdge) return max(0, min(position, last));
  if (mode == PadMode::kWrap) return mod(position, size);
  const bool bounces_once = provably_less(widest_pad, size);
  const Size outward = bounces_once ? magnitude(position) : mod(position, max(2 * last, 1));
  return last - magnitude(last - outward);
}

void expect_pads(Value x, const Shape& low, const Shape& high) {
  if (std::ssize(low) != x.rank() || std::ssize(high) != x.rank()) {
    throw InputError("{} needs {} pairs of pads", x.type().to_string(), x.rank());
  }
}

void expect_blocks(Value x, int64_t block) {
  expect_rank(x, 4, "the input");
  if (block < 1) throw InputError("the block size must be positive, but is {}", block);
}

}  // namespace

void expect_rank(Value x, int rank, std::string_view what) {
  if (x.rank() != rank) {
    throw ShapeError("{} must have {} axes, but is {}", what, rank, x.type().to_string());
  }
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Value reinterpret(Builder& b, Value x, const Shape& shape) {
  return b.flat_view(x, shape, [&](const Shape& at) { return linearize(at, shape); });
}

Shape inferred_shape(Shape shape, Size count) {
  const auto unknown = std::find(shape.begin(), shape.end(), Size(-1));
  if (unknown != shape.end()) {
    *unknown = 1;
    const Size rest = product(shape);
    if (std::count(shape.begin(), shape.end(), Size(-1)) > 0 || rest == Size(0)) {
      throw ShapeError("a size of -1 cannot be inferred beside a 0 or another -1");
    }
    const std::optional<Size> exact = exact_quotient(count, rest);
    *unknown = exact ? *exact : floor_div(count, rest);
  }
  return shape;
}

Value reshape_inferring(Builder& b, Value x, Shape shape) {
  return b.reshape(x, inferred_shape(std::move(shape), x.type().element_count()));
}

Value flatten(Builder& b, Value x, int first, int last) {
  if (x.rank() == 0) return b.reshape(x, {1});
  first = normalize_axis(first, x.rank());
  last = normalize_axis(last, x.rank());
  if (last < first) throw InputError("cannot flatten from axis {} back to axis {}", first, last);
  Shape shape = x.shape();
  shape[first] = product(std::span(x.shape()).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return b.reshape(x, shape);
}

Value flip(Builder& b, Value x, const std::vector<int>& axes) {
  for (const int axis : axes) {
    const Size size = x.size(normalize_axis(axis, x.rank()));
    x = remap_axis(b, x, axis, size, [&](Size at) { return size - 1 - at; });
  }
  return x;
}

Value roll(Builder& b, Value x, int axis, Size shift) {
  const Size size = x.size(normalize_axis(axis, x.rank()));
  return remap_axis(b, x, axis, size, [&](Size at) { return mod(at - shift, max(size, 1)); });
}

Value tile(Builder& b, Value x, const std::vector<Size>& repeats) {
  if (std::ssize(repeats) != x.rank()) {
    throw InputError("there are {} repeats for {}", repeats.size(), x.type().to_string());
  }
  Shape single;
  Shape repeated;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.require(is_less_equal(0, repeats[axis]), "a repeat count must not be negative");
    single = joined(single, {1, x.size(axis)});
    repeated = joined(repeated, {repeats[axis], x.size(axis)});
    merged.push_back(repeats[axis] * x.size(axis));
  }
  return b.reshape(b.broadcast_to(b.reshape(x, single), repeated), merged);
}

Value repeat_interleave(Builder& b, Value x, int axis, Size repeats) {
  const Size length = x.size(normalize_axis(axis, x.rank())) * repeats;
  return remap_axis(b, x, axis, length, [&](Size at) { return floor_div(at, max(repeats, 1)); });
}

std::vector<Value> split(Builder& b, Value x, int axis, const std::vector<Size>& lengths) {
  axis = normalize_axis(axis, x.rank());
  Size total = 0;
  for (const Size length : lengths) {
    b.require(is_less_equal(0, length), "a piece's length must not be negative");
    total += length;
  }
  b.unify(total, x.size(axis), "the pieces' total length and the split axis");
  std::vector<Value> pieces;
  Size start = 0;
  for (const Size length : lengths) {
    pieces.push_back(b.narrow(x, axis, start, length));
    start += length;
  }
  return pieces;
}

Value stack(Builder& b, const std::vector<Value>& pieces, int axis) {
  std::vector<Value> slices;
  slices.reserve(pieces.size());
  for (const Value piece : pieces) slices.push_back(b.unsqueeze(piece, axis));
  return b.concat(slices, axis);
}

Value pick(Builder& b, Value x, int axis, Size position) {
  axis = normalize_axis(axis, x.rank());
  const Size size = x.size(axis);
  position += is_less(position, 0) * size;
  b.require(is_less_equal(0, position) * is_less(position, size), "the index must be in range");
  return b.squeeze(b.narrow(x, axis, position, 1), axis);
}

Value pad(Builder& b, Value x, const std::vector<Size>& low, const std::vector<Size>& high,
          PadMode mode) {
  expect_pads(x, low, high);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (low[axis] == Size(0) && high[axis] == Size(0)) continue;
    // Cropping comes first, so that what is cropped never reappears in the padding.
    const Size start = max(-low[axis], 0);
    const Size size = x.size(axis) - start - max(-high[axis], 0);
    const Size widest = max(low[axis], high[axis]);
    b.require(is_less_equal(is_less(0, widest), size), "padding needs an element to repeat");
    const Size length = x.size(axis) + low[axis] + high[axis];
    const auto source = [&](Size at) {
      return start + folded(at - max(low[axis], 0), max(size, 1), widest, mode);
    };
    if (low[axis].is_constant() && high[axis].is_constant()) {
      x = remap_axis(b, x, axis, length, source);
      continue;
    }
    // Composing such views over several axes would multiply their long expressions out.
    x = b.take(x, b.index_tensor({length}, [&](const Shape& at) { return source(at[0]); }), axis);
  }
  return x;
}

Value pad_constant(Builder& b, Value x, const std::vector<Size>& low, const std::vector<Size>& high,
                   Value filler) {
  expect_pads(x, low, high);
  filler = b.reshape(filler, {});
  if (const auto known = b.known_tensor(filler)) {
    return b.pad(x, low, high, known->at(0).cast(x.dtype()));
  }
  const Value everywhere = b.fill(DType::kBool, 1, x.shape());
  const Value inside = b.pad(everywhere, low, high, Scalar::from_int(DType::kBool, 0));
  const Value padded = b.pad(x, low, high, Scalar::from_int(x.dtype(), 0));
  return b.select(inside, padded, b.cast(filler, x.dtype()));
}

Value triangle(Builder& b, Value x, bool upper, Size diagonal) {
  if (x.rank() < 2) throw ShapeError("{} holds no matrix", x.type().to_string());
  const Value offset =
      b.index_tensor({x.size(-2), x.size(-1)}, [](const Shape& at) { return at[1] - at[0]; });
  return b.select(upper ? b.less_equal(diagonal, offset) : b.less_equal(offset, diagonal), x, 0);
}

Value eye(Builder& b, Size rows, Size columns, Size diagonal, DType dtype) {
  const Value offset =
      b.index_tensor({rows, columns}, [](const Shape& at) { return at[1] - at[0]; });
  return b.cast(b.equal(offset, diagonal), dtype);
}

Value depth_to_space(Builder& b, Value x, int64_t block, bool channels_major) {
  expect_blocks(x, block);
  const Size channels = floor_div(x.size(1), Size(block) * block);
  const Shape depth =
      channels_major ? Shape{channels, block, block} : Shape{block, block, channels};
  const Value blocks = b.reshape(x, joined(joined({x.size(0)}, depth), {x.size(2), x.size(3)}));
  const Value moved = b.transpose(
      blocks, channels_major ? std::vector{0, 1, 4, 2, 5, 3} : std::vector{0, 3, 4, 1, 5, 2});
  return b.reshape(moved, {x.size(0), channels, x.size(2) * block, x.size(3) * block});
}

Value space_to_depth(Builder& b, Value x, int64_t block, bool channels_major) {
  expect_blocks(x, block);
  const Size rows = floor_div(x.size(2), block);
  const Size columns = floor_div(x.size(3), block);
  b.unify(rows * block, x.size(2), "the whole blocks and the height");
  const Value blocks = b.reshape(x, {x.size(0), x.size(1), rows, block, columns, block});
  const Value moved = b.transpose(
      blocks, channels_major ? std::vector{0, 1, 3, 5, 2, 4} : std::vector{0, 3, 5, 1, 2, 4});
  return b.reshape(moved, {x.size(0), x.size(1) * block * block, rows, columns});
}

}  // namespace graphc::ops
