#include "passes/fusion/chosen_product.h"

#include <algorithm>

#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr size_t kLongestChain = 12;

bool is_repeated_along(Value value, int axis) {
  return value.size(axis) == 1 ||
         (value.is(Op::kView) &&
          !value.node->get<attr::IndexMap>().expression.mentions(coordinates(value.shape())[axis]));
}

bool may_lead_to_product(Value value) {
  return value.is(Op::kMatMul) || value.node->kind() == OpKind::kElementwise;
}

// Depth first, since a scale may be elementwise work too.
bool follow(const Node& node, std::vector<const Node*>& chain) {
  if (chain.size() == kLongestChain) return false;
  chain.push_back(&node);
  if (node.op == Op::kMatMul) return true;
  for (const Value operand : node.operands) {
    if (may_lead_to_product(operand) && follow(*operand.node, chain)) return true;
  }
  chain.pop_back();
  return false;
}

}  // namespace

std::vector<const Node*> match_chosen_product(const Node& gather) {
  if (gather.op != Op::kGather || gather.type().rank() != 2 ||
      gather.get<attr::Indexing>().axes != std::vector{attr::Indexing::kIndexed, 0, 1}) {
    return {};
  }
  const Value products = gather.operands[0];
  std::vector<const Node*> chain;
  if (products.size(1) != gather.value().size(0) || products.size(2) != gather.value().size(1) ||
      !is_repeated_along(gather.operands[1], 1) || !may_lead_to_product(products) ||
      !follow(*products.node, chain)) {
    return {};
  }
  const auto is_near = [&](const Node* node) { return node->device == gather.device; };
  return std::ranges::all_of(chain, is_near) ? chain : std::vector<const Node*>{};
}

}  // namespace graphc
