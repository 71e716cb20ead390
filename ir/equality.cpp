#include "ir/equality.h"

#include <algorithm>

#include "core/support/hash.h"
#include "ir/kernel_description.h"

namespace graphc {
namespace {

bool same_wiring(const std::vector<Value>& a, const std::vector<Value>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Value x, Value y) {
    return x.node->id == y.node->id && x.result == y.result;
  });
}

size_t hash_function(const Function& function) {
  size_t seed = 0;
  for (const auto& node : function.nodes()) {
    seed = hash_combine(seed, hash_operation(*node));
    for (const Value operand : node->operands) seed = hash_combine(seed, operand.node->id);
  }
  return seed;
}

bool same_description(const KernelDescription* a, const KernelDescription* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->kind == b->kind && std::ranges::equal(a->parts, b->parts, [](auto x, auto y) {
           return x.role == y.role && x.value.node->id == y.value.node->id;
         });
}

bool same_function(const Function& a, const Function& b) {
  const auto same_node = [](const auto& x, const auto& y) {
    return same_operation(*x, *y) && same_wiring(x->operands, y->operands);
  };
  // A leaf belongs to no device, but a kernel that only fills does.
  const auto same_device = [](Value x, Value y) { return x.node->device == y.node->device; };
  if (a.description() != nullptr && !std::ranges::equal(a.results(), b.results(), same_device)) {
    return false;
  }
  return same_wiring(a.results(), b.results()) &&
         same_description(a.description(), b.description()) &&
         std::equal(a.nodes().begin(), a.nodes().end(), b.nodes().begin(), b.nodes().end(),
                    same_node);
}

}  // namespace

size_t hash_operation(const Node& node) {
  size_t seed = hash_combine(hash(node.attributes), node.op);
  for (const Type& type : node.types) {
    seed = hash_combine(seed, type.dtype);
    for (const Size size : type.shape) seed = hash_combine(seed, size);
  }
  return seed;
}

bool same_operation(const Node& a, const Node& b) {
  if (a.op != b.op || a.types != b.types) return false;
  if (a.op == Op::kParameter) {
    return a.get<attr::Parameter>().position == b.get<attr::Parameter>().position;
  }
  return (a.kind() == OpKind::kLeaf || a.device == b.device) && a.attributes == b.attributes;
}

FunctionRef FunctionInterner::find(const Function& function) const {
  const auto [begin, end] = functions_.equal_range(hash_function(function));
  const auto found = std::find_if(
      begin, end, [&](const auto& entry) { return same_function(*entry.second, function); });
  return found == end ? nullptr : found->second;
}

void FunctionInterner::add(const FunctionRef& function) {
  functions_.emplace(hash_function(*function), function);
}

}  // namespace graphc
