#include "ir/index_map.h"

#include <algorithm>

#include "core/support/limits.h"

namespace graphc {
namespace {

// Adjacent axes that step through the source as one axis would.
struct AxisRun {
  Size extent;
  Size stride;
};

// Innermost first.
std::vector<AxisRun> coalesce(const Shape& shape, const std::vector<Size>& strides) {
  std::vector<AxisRun> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!runs.empty() && strides[axis] == runs.back().stride * runs.back().extent) {
      runs.back().extent *= shape[axis];
    } else {
      runs.push_back({shape[axis], strides[axis]});
    }
  }
  return runs;
}

// For an axis that holds at most one element, any stride is right; this one coalesces.
std::vector<Size> with_coalescing_strides(const Shape& shape, std::vector<Size> strides) {
  Size next = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis].range().max <= 1) strides[axis] = next;
    next = strides[axis] * shape[axis];
  }
  return strides;
}

}  // namespace

std::vector<Size> coordinates(const Shape& shape) {
  limits::kRank.check(shape.size());
  std::vector<Size> result;
  result.reserve(shape.size());
  for (const Size extent : shape) {
    result.push_back(Size::index("i" + std::to_string(result.size()), extent));
  }
  return result;
}

Size linearize(std::span<const Size> coordinates, const Shape& shape) {
  Size position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + coordinates[axis];
  }
  return recombine(position);
}

std::vector<Size> delinearize(Size position, const Shape& shape) {
  std::vector<Size> result(shape.size());
  const auto outermost = std::find_if(shape.begin(), shape.end(), [](Size s) { return s != 1; });
  const auto first = static_cast<size_t>(outermost - shape.begin());
  Size inner = 1;
  for (size_t axis = shape.size(); axis-- > first;) {
    // The position is in range, so the outermost coordinate needs no remainder.
    const Size steps = floor_div(position, inner);
    result[axis] = axis == first ? steps : mod(steps, shape[axis]);
    inner *= shape[axis];
  }
  return result;
}

Size apply_index_map(Size expression, const Shape& shape, Size position) {
  if (expression.is_constant()) return expression;
  if (const auto strided = as_strided(expression, shape)) {
    Shape extents;
    std::vector<Size> strides;
    for (const AxisRun& run : coalesce(shape, with_coalescing_strides(shape, strided->strides))) {
      extents.insert(extents.begin(), run.extent);
      strides.insert(strides.begin(), run.stride);
    }
    const std::vector<Size> steps = delinearize(position, extents);
    Size result = strided->offset;
    for (size_t run = 0; run < steps.size(); ++run) result += steps[run] * strides[run];
    return recombine(result);
  }
  const std::vector<Size> symbols = coordinates(shape);
  const std::vector<Size> values = delinearize(position, shape);
  SizeSubstitution substitution;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!symbols[axis].is_constant()) substitution.emplace(symbols[axis], values[axis]);
  }
  return recombine(expression.substitute(substitution));
}

std::optional<Strided> as_strided(Size expression, const Shape& shape) {
  Strided strided{expression, {}};
  for (const Size coordinate : coordinates(shape)) {
    const auto form = linear_in(strided.offset, coordinate);
    if (!form) return std::nullopt;
    for (const Size symbol : form->coefficient.symbols()) {
      if (symbol.index_extent()) return std::nullopt;
    }
    strided.strides.push_back(form->coefficient);
    strided.offset = form->rest;
  }
  return strided;
}

bool is_reshape(const Node& node) {
  if (node.op != Op::kView) return false;
  const Shape& shape = node.type().shape;
  return product(shape) == node.operands[0].type().element_count() &&
         node.get<attr::IndexMap>().expression == linearize(coordinates(shape), shape);
}

bool is_injective_view(const Node& node) {
  if (node.op != Op::kView) return false;
  const Shape& shape = node.type().shape;
  const auto strided = as_strided(node.get<attr::IndexMap>().expression, shape);
  if (!strided) return false;
  std::vector<AxisRun> runs = coalesce(shape, with_coalescing_strides(shape, strided->strides));
  for (AxisRun& run : runs) {
    if (run.stride.range().max < 0) run.stride = -run.stride;
  }
  // Each stride must clear everything that the smaller strides reach.
  Size reach = 0;
  while (!runs.empty()) {
    const auto smallest = std::min_element(runs.begin(), runs.end(), [](auto& a, auto& b) {
      return typical_value(a.stride) < typical_value(b.stride);
    });
    if (!provably_less(reach, smallest->stride)) return false;
    reach += smallest->stride * (smallest->extent - 1);
    runs.erase(smallest);
  }
  return true;
}

}  // namespace graphc
