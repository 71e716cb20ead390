#include "ir/import/fx/strides.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace graphc::fx {
namespace {

// Only the order of strides matters, and any ordinary sizes show it.
int64_t typical(Size size) {
  constexpr int64_t kOrdinarySize = 16;
  SizeBindings bindings;
  for (const Size symbol : size.symbols()) {
    bindings[symbol] = std::clamp(kOrdinarySize, symbol.range().min, symbol.range().max);
  }
  return size.evaluate(bindings);
}

}  // namespace

AxisOrder row_major_order(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last_order(int rank) {
  AxisOrder order = row_major_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder order_of(const Shape& shape, const Strides& strides) {
  AxisOrder order = row_major_order(static_cast<int>(shape.size()));
  // Axes that have one element, or that are broadcast, stay where they are.
  std::vector<std::pair<int64_t, int>> ranked;
  for (const int axis : order) {
    if (shape[axis] != 1 && strides[axis] != 0) ranked.emplace_back(typical(strides[axis]), axis);
  }
  auto sorted = ranked;
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<int64_t, int>::first);
  for (size_t i = 0; i < ranked.size(); ++i) order[ranked[i].second] = sorted[i].second;
  return order;
}

Strides dense_strides(const Shape& shape, const AxisOrder& order) {
  Strides strides(shape.size(), 1);
  for (size_t i = order.size(); i > 1; --i) {
    strides[order[i - 2]] = strides[order[i - 1]] * shape[order[i - 1]];
  }
  return strides;
}

Strides row_major_strides(const Shape& shape) {
  return dense_strides(shape, row_major_order(static_cast<int>(shape.size())));
}

bool is_dense(const Shape& shape, const Strides& strides, const AxisOrder& order) {
  const Strides expected = dense_strides(shape, order);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != expected[axis]) return product(shape) == 0;
  }
  return true;
}

std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides,
                                        const Shape& target) {
  if (is_dense(shape, strides, row_major_order(static_cast<int>(shape.size())))) {
    return row_major_strides(target);
  }
  // Neighbouring axes merge into runs of evenly spaced elements, innermost first.
  struct Run {
    Size length;
    Size stride;
  };
  std::vector<Run> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!runs.empty() && strides[axis] == runs.back().length * runs.back().stride) {
      runs.back().length *= shape[axis];
    } else {
      runs.push_back({shape[axis], strides[axis]});
    }
  }
  // Each run must split into whole axes of the target.
  Strides result(target.size(), 1);
  size_t axis = target.size();
  for (const Run& run : runs) {
    for (Size covered = 1; covered != run.length; covered *= target[axis]) {
      if (axis == 0) return std::nullopt;
      result[--axis] = covered * run.stride;
    }
  }
  return result;
}

}  // namespace graphc::fx
