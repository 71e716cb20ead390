#include "passes/fusion/position_formulas.h"

#include <algorithm>

#include "passes/analysis/views.h"

namespace graphc {
namespace {

// Of operators, counted as if nothing in the formula were shared.
constexpr int kLargestFormula = 96;
constexpr int kTooLarge = kLargestFormula + 1;

bool is_cheap(const Node& node) {
  return node.op == Op::kView || node.op == Op::kIndex || node.op == Op::kFill ||
         (node.kind() == OpKind::kElementwise && !info(node.op).expensive);
}

// Such as the rows of a rotary table.
bool is_lookup(const Node& node) {
  return node.op == Op::kGather && under_view(node.operands[0]).node->kind() == OpKind::kLeaf;
}

}  // namespace

std::vector<bool> find_position_formulas(const Function& function, std::span<const Value> terms) {
  const auto& nodes = function.nodes();
  std::vector<bool> found(nodes.size());
  if (terms.empty()) return found;

  // Truth values and floats belong to a formula only if an index leads to them. The others, such as
  // a padding mask, are better converted once.
  std::vector<bool> has_index(nodes.size());
  std::vector<bool> has_data(nodes.size(), true);
  std::vector<int> cost(nodes.size());
  const auto belongs = [&](const Node& node) {
    return is_cheap(node) && (has_index[node.id] || is_integer(node.type().dtype));
  };
  for (const auto& node : nodes) {
    if (!is_cheap(*node)) continue;
    has_index[node->id] = node->op == Op::kIndex;
    has_data[node->id] = false;
    cost[node->id] = node->kind() == OpKind::kElementwise ? 1 : 0;
    for (const Value operand : node->operands) {
      if (has_index[operand.node->id]) has_index[node->id] = true;
      if (has_data[operand.node->id]) has_data[node->id] = true;
      if (belongs(*operand.node)) cost[node->id] += cost[operand.node->id];
    }
    cost[node->id] = std::min(cost[node->id], kTooLarge);
  }

  std::vector<bool> wanted(nodes.size());
  for (const Value term : terms) wanted[term.node->id] = has_index[term.node->id];
  for (size_t id = nodes.size(); id-- > 0;) {
    found[id] = wanted[id] && belongs(*nodes[id]) && cost[id] < kTooLarge;
    if (!found[id]) continue;
    for (const Value operand : nodes[id]->operands) wanted[operand.node->id] = true;
  }

  // The same positions also say where a cache is written, and how queries and keys are rotated.
  const auto is_found = [&](Value value) { return found[value.node->id]; };
  const auto is_known = [&](Value value) { return is_found(value) || !has_data[value.node->id]; };
  for (const auto& node : nodes) {
    const bool computes = belongs(*node) && !is_float(node->type().dtype);
    if (!is_lookup(*node) && !(computes && cost[node->id] < kTooLarge)) continue;
    const auto positions = std::span(node->operands).subspan(is_lookup(*node) ? 1 : 0);
    if (std::ranges::any_of(positions, is_found) && std::ranges::all_of(positions, is_known)) {
      found[node->id] = true;
    }
  }
  return found;
}

}  // namespace graphc
