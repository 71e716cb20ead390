#include "passes/simplify/common_subexpressions.h"

#include <algorithm>
#include <unordered_set>

#include "core/support/hash.h"
#include "ir/equality.h"
#include "ir/rewrite.h"

namespace graphc {
namespace {

struct SameWork {
  size_t operator()(const Node* node) const {
    size_t operands = 0;  // a sum, so that their order does not matter
    for (const Value operand : node->operands) operands += hash_combine(0, operand);
    return hash_combine(hash_operation(*node), operands);
  }

  bool operator()(const Node* a, const Node* b) const {
    const bool swapped =
        info(a->op).commutative && std::equal(a->operands.begin(), a->operands.end(),
                                              b->operands.rbegin(), b->operands.rend());
    return (a->operands == b->operands || swapped) && same_operation(*a, *b);
  }
};

}  // namespace

FunctionRef merge_common_subexpressions(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  FunctionInterner bodies;
  std::unordered_set<const Node*, SameWork, SameWork> seen(function.nodes().size());
  return rewriter.run([&](const Node& old) -> std::optional<Value> {
    // A plugin's operator may draw random numbers. graphc's own draws differ in their operands.
    if (old.op == Op::kCustom) return std::nullopt;
    Node node{old.op, rewriter.operands(old), old.types, old.attributes, {}, old.device};
    for (FunctionRef* body : functions_in(node.attributes)) {
      if (FunctionRef equal = bodies.find(**body)) {
        *body = std::move(equal);
      } else {
        bodies.add(*body);
      }
    }
    if (const auto found = seen.find(&node); found != seen.end()) {
      if (old.kind() != OpKind::kLeaf) builder.absorb_origins((*found)->value());
      rewriter.replace(old, **found);
      return std::nullopt;
    }
    const Node& added = builder.append(node.op, std::move(node.operands), std::move(node.types),
                                       std::move(node.attributes));
    seen.insert(&added);
    rewriter.replace(old, added);
    return std::nullopt;
  });
}

}  // namespace graphc
