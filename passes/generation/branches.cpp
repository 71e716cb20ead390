#include "passes/generation/branches.h"

#include <algorithm>

#include "ir/dependencies.h"
#include "ir/index_map.h"
#include "passes/simplify/refine_sizes.h"

namespace graphc {

Branches specialized_branches(const Node& node) {
  const auto& choice = node.get<attr::If>();
  Branches branches = {choice.then_branch, choice.else_branch};
  if (choice.condition.symbols().size() != 1) return branches;
  const Size flag = choice.condition.symbols()[0];
  const auto has_flag = [&](Value operand) {
    return std::ranges::any_of(operand.shape(), [&](Size size) { return size.mentions(flag); });
  };
  if (flag.range() != Range{0, 1} || std::ranges::any_of(node.operands, has_flag)) return branches;
  const int taken = choice.condition.evaluate({{flag, 1}}) != 0 ? 1 : 0;
  if ((choice.condition.evaluate({{flag, 0}}) != 0) == (taken != 0)) return branches;
  return {substitute_sizes(*branches[0], {{flag, taken}}),
          substitute_sizes(*branches[1], {{flag, 1 - taken}})};
}

bool has_bound_size(Value result) {
  return std::ranges::any_of(symbols_bound_by(*result.node), [&](Size symbol) {
    return std::ranges::count(result.shape(), symbol) > 0;
  });
}

Shape shape_in_branch(const Node& node, const Function& branch, size_t result) {
  const std::vector<Size>& binds = node.get<attr::If>().binds;
  Shape shape = node.types[result].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::count(binds, shape[axis]) == 0) continue;
    shape[axis] = branch.results()[result].shape()[axis];
  }
  return shape;
}

Value as_shape(Builder& b, Value value, const Shape& shape) {
  return b.flat_view(value, shape,
                     [&](const std::vector<Size>& at) { return linearize(at, shape); });
}

}  // namespace graphc
