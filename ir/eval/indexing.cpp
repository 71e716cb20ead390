// Gather and scatter.
#include <algorithm>
#include <cstring>

#include "core/support/error.h"
#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"

namespace graphc::eval {
namespace {

void add_indexed_axis(const Tensor& indices, int64_t extent, int64_t stride, Extents& positions) {
  const Extents values = load_all<int64_t>(indices);
  const int64_t lowest = is_signed_integer(indices.dtype()) ? -extent : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < lowest || values[i] >= extent) {
      throw InputError("index {} is out of range for an axis of size {}", values[i], extent);
    }
    positions[i] += (values[i] < 0 ? values[i] + extent : values[i]) * stride;
  }
}

// The position in `data` that each element of `visited` reads or updates.
Extents data_positions(const Tensor& data, std::span<const Tensor> indices,
                       const std::vector<int>& axes, const Tensor& visited) {
  const Extents& shape = visited.shape();
  const Extents data_strides = row_major_strides(data.shape());
  Extents positions(visited.element_count());
  Extents followed_strides(shape.size());
  size_t next_index = 0;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const int64_t extent = data.shape()[axis];
    if (axes[axis] == attr::Indexing::kIndexed) {
      add_indexed_axis(indices[next_index++], extent, data_strides[axis], positions);
    } else if (shape[axes[axis]] > extent) {
      throw InputError("{} indices along axis {} do not fit in {}", shape[axes[axis]], axis,
                       data.type_string());
    } else {
      followed_strides[axes[axis]] += data_strides[axis];
    }
  }
  Extents at(shape.size());
  for (int64_t& position : positions) {
    for (size_t axis = 0; axis < at.size(); ++axis) position += at[axis] * followed_strides[axis];
    advance(at, shape);
  }
  return positions;
}

void copy_element(const Tensor& from, int64_t source, Tensor& to, int64_t target, int width) {
  std::memcpy(to.mutable_data() + target * width, from.bytes().data() + source * width, width);
}

}  // namespace

void gather(std::span<const Tensor> operands, const attr::Indexing& indexing, Tensor& result) {
  const Tensor& data = operands[0];
  const int width = byte_width(data.dtype());
  const Extents positions = data_positions(data, operands.subspan(1), indexing.axes, result);
  for (size_t i = 0; i < positions.size(); ++i) copy_element(data, positions[i], result, i, width);
}

void scatter(std::span<const Tensor> operands, const attr::Indexing& indexing, Tensor& result) {
  const Tensor& data = operands[0];
  const Tensor& updates = operands[1];
  std::copy(data.bytes().begin(), data.bytes().end(), result.mutable_data());
  if (updates.element_count() == 0) return;
  const Extents positions = data_positions(data, operands.subspan(2), indexing.axes, updates);
  if (!indexing.combiner) {
    const int width = byte_width(data.dtype());
    for (size_t i = 0; i < positions.size(); ++i) {
      copy_element(updates, i, result, positions[i], width);
    }
    return;
  }
  with_lane(data.dtype(), [&]<typename Lane>(Lane current) {
    const std::vector<Lane> values = load_all<Lane>(updates);
    for (size_t i = 0; i < positions.size(); ++i) {
      load(result, positions[i], 1, &current);
      current = combine(*indexing.combiner, current, values[i]);
      store(&current, result, positions[i], 1);
    }
  });
}

}  // namespace graphc::eval
