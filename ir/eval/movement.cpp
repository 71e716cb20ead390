// Operators that place elements without looking at them. All are strided copies at heart.
#include <algorithm>
#include <cstring>

#include "core/support/error.h"
#include "ir/eval/index_values.h"
#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"
#include "ir/index_map.h"

namespace graphc::eval {
namespace {

// One loop of a copy, with its strides in elements.
struct Loop {
  int64_t extent = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Copies in square tiles, so that a transpose uses whole cache lines on both sides.
template <int kWidth>
void copy_plane(const std::byte* from, std::byte* to, Loop rows, Loop columns) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.extent; top += kTile) {
    for (int64_t left = 0; left < columns.extent; left += kTile) {
      const int64_t right = std::min(left + kTile, columns.extent);
      for (int64_t row = top; row < std::min(top + kTile, rows.extent); ++row) {
        for (int64_t column = left; column < right; ++column) {
          std::memcpy(to + (row * rows.to + column * columns.to) * kWidth,
                      from + (row * rows.from + column * columns.from) * kWidth, kWidth);
        }
      }
    }
  }
}

class StridedCopy {
 public:
  // The loops are outermost first, and none is empty.
  StridedCopy(const std::vector<Loop>& loops, DType dtype) : width_(byte_width(dtype)) {
    for (const Loop& loop : loops) {
      if (loop.extent == 1) continue;
      if (!outer_.empty() && outer_.back().from == loop.from * loop.extent &&
          outer_.back().to == loop.to * loop.extent) {
        outer_.back() = {outer_.back().extent * loop.extent, loop.from, loop.to};
      } else {
        outer_.push_back(loop);
      }
    }
    if (!outer_.empty()) columns_ = take(outer_.end() - 1);
    const auto denser = [](Loop a, Loop b) { return std::abs(a.from) < std::abs(b.from); };
    if (!outer_.empty() && !contiguous()) {
      rows_ = take(std::min_element(outer_.begin(), outer_.end(), denser));
    }
    for (const Loop& loop : outer_) extents_.push_back(loop.extent);
  }

  void run(const std::byte* from, std::byte* to) const {
    Extents at(outer_.size());
    do {
      int64_t source = 0;
      int64_t target = 0;
      for (size_t axis = 0; axis < at.size(); ++axis) {
        source += at[axis] * outer_[axis].from;
        target += at[axis] * outer_[axis].to;
      }
      copy_inner(from + source * width_, to + target * width_);
    } while (advance(at, extents_));
  }

 private:
  Loop take(std::vector<Loop>::iterator loop) {
    const Loop taken = *loop;
    outer_.erase(loop);
    return taken;
  }

  bool contiguous() const { return columns_.from == 1 && columns_.to == 1; }

  void copy_inner(const std::byte* from, std::byte* to) const {
    if (contiguous()) {
      std::memcpy(to, from, columns_.extent * width_);
      return;
    }
    switch (width_) {
      case 1: return copy_plane<1>(from, to, rows_, columns_);
      case 2: return copy_plane<2>(from, to, rows_, columns_);
      case 4: return copy_plane<4>(from, to, rows_, columns_);
      default: return copy_plane<8>(from, to, rows_, columns_);
    }
  }

  int width_;
  std::vector<Loop> outer_;
  Extents extents_;
  Loop rows_;
  Loop columns_;
};

void copy_to_corner(const Tensor& piece, const Extents& corner, Tensor& result) {
  if (piece.element_count() == 0) return;
  const Extents from = row_major_strides(piece.shape());
  const Extents to = row_major_strides(result.shape());
  std::vector<Loop> loops;
  int64_t offset = 0;
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    if (corner[axis] < 0 || corner[axis] + piece.shape()[axis] > result.shape()[axis]) {
      throw InputError("{} does not fit in {} at offset {} of axis {}", piece.type_string(),
                       result.type_string(), corner[axis], axis);
    }
    loops.push_back({piece.shape()[axis], from[axis], to[axis]});
    offset += corner[axis] * to[axis];
  }
  StridedCopy(loops, piece.dtype())
      .run(piece.bytes().data(), result.mutable_data() + offset * byte_width(piece.dtype()));
}

// A view as equal strided blocks: only where each block starts needs the expression.
struct Blocks {
  Extents grid;  // the leading axes
  Size start;    // over the coordinates of the grid
  std::vector<Loop> loops;
  int64_t elements = 1;  // in one block
  int64_t lowest = 0;    // of the offsets that a block reads
  int64_t highest = 0;
};

Blocks split_into_blocks(Size position, const Extents& shape) {
  const std::vector<Size> at = coordinates(Shape(shape.begin(), shape.end()));
  Blocks blocks{shape, position};
  for (; !blocks.grid.empty(); blocks.grid.pop_back()) {
    const int64_t extent = blocks.grid.back();
    if (extent == 1) continue;
    const std::optional<LinearForm> form = linear_in(blocks.start, at[blocks.grid.size() - 1]);
    if (!form || !form->coefficient.is_constant()) break;
    const int64_t stride = form->coefficient.value();
    blocks.start = form->rest;
    blocks.loops.insert(blocks.loops.begin(), {extent, stride, blocks.elements});
    blocks.elements *= extent;
    (stride < 0 ? blocks.lowest : blocks.highest) += (form->coefficient * (extent - 1)).value();
  }
  return blocks;
}

}  // namespace

Extents row_major_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

bool advance(Extents& coordinates, const Extents& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++coordinates[axis] < shape[axis]) return true;
    coordinates[axis] = 0;
  }
  return false;
}

void fill(Scalar value, Tensor& result) {
  if (value.bits() == 0) return;
  StridedCopy({{result.element_count(), 0, 1}}, result.dtype())
      .run(Tensor::filled(value).bytes().data(), result.mutable_data());
}

void index(Size expression, Tensor& result) {
  IndexValues values(expression, result.shape());
  for (int64_t start = 0; start < result.element_count(); start += kChunk) {
    const int64_t count = std::min(kChunk, result.element_count() - start);
    store(values.next(count).data(), result, start, count);
  }
}

void view(const Tensor& x, Size position, Tensor& result) {
  const Blocks blocks = split_into_blocks(position, result.shape());
  const StridedCopy copy(blocks.loops, x.dtype());
  const int width = byte_width(x.dtype());
  const int64_t available = x.element_count();
  IndexValues starts(blocks.start, blocks.grid);
  std::byte* to = result.mutable_data();
  for (int64_t left = result.element_count() / blocks.elements; left > 0; left -= kChunk) {
    for (const int64_t start : starts.next(std::min(kChunk, left))) {
      if (start < -blocks.lowest || start >= available - blocks.highest) {
        throw InputError("a view as {} reads outside {}", result.type_string(), x.type_string());
      }
      copy.run(x.bytes().data() + start * width, to);
      to += blocks.elements * width;
    }
  }
}

void place(const Tensor& x, const Tensor& data, Size position, Tensor& result) {
  std::memcpy(result.mutable_data(), data.bytes().data(), data.byte_size());
  if (x.element_count() == 0) return;
  Blocks blocks = split_into_blocks(position, x.shape());
  for (Loop& loop : blocks.loops) std::swap(loop.from, loop.to);
  const StridedCopy copy(blocks.loops, x.dtype());
  const int width = byte_width(x.dtype());
  IndexValues starts(blocks.start, blocks.grid);
  const std::byte* from = x.bytes().data();
  for (int64_t left = x.element_count() / blocks.elements; left > 0; left -= kChunk) {
    for (const int64_t start : starts.next(std::min(kChunk, left))) {
      if (start < -blocks.lowest || start >= data.element_count() - blocks.highest) {
        throw InputError("{} is placed outside {}", x.type_string(), data.type_string());
      }
      copy.run(from, result.mutable_data() + start * width);
      from += blocks.elements * width;
    }
  }
}

void pad(const Tensor& x, const Extents& low, Scalar value, Tensor& result) {
  fill(value, result);
  copy_to_corner(x, low, result);
}

void concat(std::span<const Tensor> pieces, int axis, Tensor& result) {
  Extents corner(result.shape().size());
  for (const Tensor& piece : pieces) {
    copy_to_corner(piece, corner, result);
    corner[axis] += piece.shape()[axis];
  }
}

}  // namespace graphc::eval
