#include "codegen/program/lifetimes.h"

#include <unordered_set>

#include "ir/dependencies.h"
#include "ir/kernel_description.h"

namespace graphc {

Lifetimes::Lifetimes(const Function& function) {
  for (const auto& node : function.nodes()) {
    for (const Value operand : node->operands) last_readers_[owner(operand)] = node->id;
    if (node->op == Op::kView) owners_[node->value()] = owner(node->operands[0]);
    if (node->op == Op::kFusion) study_kernel(*node);
    if (node->op == Op::kCall) study_call(*node);
  }
  for (const Value result : function.results()) last_readers_[owner(result)] = kForever;
  for (const auto& node : function.nodes()) {
    for (int result = 0; result < std::ssize(node->types); ++result) {
      const std::optional<int> operand = updated_operand(node->value(result));
      if (!operand) continue;
      const Value data = owner(node->operands[*operand]);
      if (data.is(Op::kEmpty) || last_reader(data) != node->id) continue;
      first_versions_[node->value(result)] = first_version(data);
    }
  }
}

void Lifetimes::study_kernel(const Node& fusion) {
  const Function& body = *fusion.get<attr::Call>().body;
  for (int result = 0; result < std::ssize(fusion.types); ++result) {
    if (const Value data = updated_value(body.results()[result])) {
      updated_operands_[fusion.value(result)] = data.node->get<attr::Parameter>().position;
    }
  }
}

void Lifetimes::study_call(const Node& call) {
  const Function& callee = *call.get<attr::Call>().body;
  const Lifetimes inside(callee);
  std::unordered_map<Value, Value> outside;  // by owner inside the callee
  for (size_t position = 0; position < call.operands.size(); ++position) {
    outside[callee.parameters()[position]] = owner(call.operands[position]);
  }
  std::unordered_set<Value> updated;
  for (int result = 0; result < std::ssize(call.types); ++result) {
    const Value inner = inside.owner(callee.results()[result]);
    const auto [entry, is_new] = outside.try_emplace(inner, call.value(result));
    owners_[call.value(result)] = entry->second;
    const Value first = inside.first_version(inner);
    if (is_new && first.is(Op::kParameter) && updated.insert(first).second) {
      updated_operands_[call.value(result)] = first.node->get<attr::Parameter>().position;
    }
  }
}

std::optional<int> Lifetimes::updated_operand(Value result) const {
  const auto found = updated_operands_.find(result);
  return found == updated_operands_.end() ? std::nullopt : std::optional(found->second);
}

Value Lifetimes::first_version(Value owner) const {
  const auto found = first_versions_.find(owner);
  return found == first_versions_.end() ? owner : found->second;
}

Value Lifetimes::owner(Value value) const {
  const auto found = owners_.find(value);
  return found == owners_.end() ? value : found->second;
}

int Lifetimes::last_reader(Value owner) const {
  const auto found = last_readers_.find(owner);
  return found == last_readers_.end() ? -1 : found->second;
}

std::optional<int> continued_operand(Value result) {
  const Node& node = *result.node;
  if (node.op == Op::kAppend || node.op == Op::kView) return 0;
  if (result.result < carried_count(node)) return result.result;
  if (node.op != Op::kIf) return std::nullopt;
  for (const FunctionRef& branch : functions_in(node.attributes)) {
    Value value = branch->results()[result.result];
    while (const std::optional<int> operand = continued_operand(value)) {
      value = value.node->operands[*operand];
    }
    if (value.is(Op::kParameter)) return value.node->get<attr::Parameter>().position;
  }
  return std::nullopt;
}

}  // namespace graphc
