#include "passes/simplify/growth_trail.h"

#include <algorithm>

#include "core/size/rounding.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr int kNoAxis = GrowthTrail::kNoAxis;

struct Link {
  int operand = 0;
  int axis = kNoAxis;
};

bool are_equal(Size a, Size b, const Requirements& required) {
  return a == b || cancel_remainders(a) == cancel_remainders(b) ||
         required.contains(is_equal(a, b)) || required.contains(is_equal(b, a));
}

bool only_renames_sizes(const Node& view, const Requirements& required) {
  const Shape& shape = view.type().shape;
  return std::ranges::equal(shape, view.operands[0].shape(),
                            [&](Size a, Size b) { return are_equal(a, b, required); }) &&
         view.get<attr::IndexMap>().expression == linearize(coordinates(shape), shape);
}

std::optional<Link> link_of(Value value, const Requirements& required) {
  const Node& node = *value.node;
  if (node.op == Op::kConcat) return Link{0, node.get<attr::Concat>().axis};
  if (node.op == Op::kView && only_renames_sizes(node, required)) return Link{};
  if (node.op != Op::kIf && value.result >= carried_count(node)) return std::nullopt;
  // One side of a branch is enough. The other may keep the value, or start it anew.
  for (const FunctionRef& body : functions_in(node.attributes)) {
    const std::optional<GrowthTrail> inner = trace_growth(
        body->results()[value.result], node.device, with_requirements_of(*body, required));
    if (inner && inner->axis != kNoAxis &&
        (node.op == Op::kIf || inner->parameter == value.result)) {
      return Link{inner->parameter, inner->axis};
    }
  }
  return std::nullopt;
}

}  // namespace

Requirements with_requirements_of(const Function& function, Requirements around) {
  for (const auto& node : function.nodes()) {
    if (node->op == Op::kRequire) around.insert(node->get<attr::Require>().condition);
  }
  return around;
}

std::optional<GrowthTrail> trace_growth(Value value, Device device, const Requirements& required) {
  GrowthTrail trail;
  while (!value.is(Op::kParameter)) {
    const std::optional<Link> link = link_of(value, required);
    if (!link || value.node->device != device) return std::nullopt;
    if (link->axis != kNoAxis) {
      if (trail.axis != kNoAxis && trail.axis != link->axis) return std::nullopt;
      trail.axis = link->axis;
    }
    trail.links.push_back(value);
    trail.operands.push_back(link->operand);
    value = value.node->operands[link->operand];
  }
  trail.parameter = value.node->get<attr::Parameter>().position;
  // Each link is stored with the parameter's other sizes, and a nested function must agree.
  for (size_t which = 0; which < trail.links.size(); ++which) {
    const Value link = trail.links[which];
    const Value source = link.node->operands[trail.operands[which]];
    for (int axis = 0; link.node->kind() == OpKind::kNested && axis < value.rank(); ++axis) {
      const Size size = value.size(axis);
      if (axis == trail.axis || (link.size(axis) == size && source.size(axis) == size)) continue;
      return std::nullopt;
    }
  }
  return trail;
}

}  // namespace graphc
