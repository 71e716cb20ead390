#include "codegen/program/lifetimes.h"

#include "passes/analysis/views.h"

namespace graphc {

Lifetimes::Lifetimes(const Function& function) {
  for (const auto& node : function.nodes()) {
    for (const Value operand : node->operands) last_readers_[owner(operand)] = node->id;
    if (node->op == Op::kView) owners_[node->value()] = owner(node->operands[0]);
    if (node->op != Op::kCall) continue;
    std::unordered_map<Value, Value> outside;  // by owner inside the callee
    const Function& callee = *node->get<attr::Call>().body;
    for (size_t position = 0; position < node->operands.size(); ++position) {
      outside[callee.parameters()[position]] = owner(node->operands[position]);
    }
    for (int result = 0; result < std::ssize(node->types); ++result) {
      const Value inner = under_views(callee.results()[result]);
      owners_[node->value(result)] = outside.try_emplace(inner, node->value(result)).first->second;
    }
  }
  for (const Value result : function.results()) last_readers_[owner(result)] = kForever;
}

Value Lifetimes::owner(Value value) const {
  const auto found = owners_.find(value);
  return found == owners_.end() ? value : found->second;
}

int Lifetimes::last_reader(Value owner) const {
  const auto found = last_readers_.find(owner);
  return found == last_readers_.end() ? -1 : found->second;
}

}  // namespace graphc
