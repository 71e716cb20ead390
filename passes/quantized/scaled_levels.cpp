#include "passes/quantized/scaled_levels.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/casts.h"
#include "ir/nesting.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// Two operators, and a cast around each.
constexpr int kMostSteps = 6;

enum class Wanted : uint8_t { kLevels, kCentred, kScaled };

bool is_levels(Value value) {
  if (is_byte(value.dtype())) return true;
  if (is_integer(value.dtype())) return byte_width(value.dtype()) == 2 && !value.is(Op::kCast);
  return value.is(Op::kUnpack) && value.node->get<attr::Unpack>().format != Format::kE8M0;
}

std::optional<ScaledLevels> find(const Placed& value, Wanted wanted, Device device, int steps) {
  const Node& node = *value.source.node;
  if (is_levels(value.source)) return ScaledLevels{value};
  if (steps == 0 || node.device != device) return std::nullopt;
  std::optional<ScaledLevels> found;
  if (node.op == Op::kCast) {
    const DType from = node.operands[0].dtype();
    if (is_float(node.type().dtype) || is_lossless_cast(from, node.type().dtype)) {
      found = find(value.operand(0), wanted, device, steps - 1);
    }
  } else if (node.op == Op::kSub && wanted != Wanted::kLevels) {
    found = find(value.operand(0), Wanted::kLevels, device, steps - 1);
    if (found) found->zero = value.operand(1).uncast();
  } else if (node.op == Op::kMul && wanted == Wanted::kScaled && is_float(node.type().dtype)) {
    for (size_t side = 0; side < 2 && !found; ++side) {
      found = find(value.operand(side), Wanted::kCentred, device, steps - 1);
      if (found) found->scale = value.operand(1 - side).uncast();
    }
  }
  if (found) merge_into(found->origins, node.origins);
  return found;
}

}  // namespace

bool ScaledLevels::varies_along(int axis) const {
  return (zero && zero->varies_along(axis)) || (scale && scale->varies_along(axis));
}

bool has_levels(const Function& function) {
  for (const Function* callee : callees_first(function)) {
    for (const auto& node : callee->nodes()) {
      if (!node->types.empty() && is_levels(node->value())) return true;
    }
  }
  return false;
}

std::optional<ScaledLevels> as_scaled_levels(Value value, Device device) try {
  if (is_byte(value.dtype()) || value.dtype() == DType::kF64) return std::nullopt;
  return find(Placed(value), Wanted::kScaled, device, kMostSteps);
} catch (const InputError&) {
  return std::nullopt;  // the views compose to an expression past the limit on sizes
}

bool is_stored_once(const Placed& levels) {
  const auto is_coordinate = [](Size symbol) { return symbol.index_extent().has_value(); };
  return is_made_of_constants(levels.source) && constant_sizes(levels.shape) &&
         std::ranges::all_of(levels.position.symbols(), is_coordinate) &&
         product(levels.shape) != 0 &&
         product(levels.shape).value() <= levels.source.type().element_count().value();
}

std::vector<double> numbers_of(Value value) {
  const Tensor tensor = constant_of(value).tensor.loaded();
  std::vector<double> numbers(tensor.element_count());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = tensor.at(i).as_double();
  return numbers;
}

}  // namespace graphc
