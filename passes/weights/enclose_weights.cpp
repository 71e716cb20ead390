#include "passes/weights/enclose_weights.h"

#include "ir/copier.h"

namespace graphc {
namespace {

// The position of the first operand that stays the same while the node's bodies run.
std::optional<size_t> first_captured(const Node& node) {
  if (node.op == Op::kWhile) return node.get<attr::While>().carried;
  if (node.op == Op::kFor) return node.get<attr::For>().carried;
  return node.op == Op::kIf ? std::optional<size_t>(0) : std::nullopt;
}

// `weights` has a constant for each parameter that goes, and null for the others.
FunctionRef with_weights(const Function& body, const std::vector<const Node*>& weights) {
  FunctionCopier copier(body);
  for (size_t i = 0; i < weights.size(); ++i) {
    const Node& parameter = *body.parameters()[i].node;
    if (weights[i] != nullptr)
      copier.redirect(parameter, copier.target().append(*weights[i]).value());
  }
  copier.copy_rest();
  return copier.finish();
}

}  // namespace

FunctionRef enclose_weights(const Function& function) {
  FunctionCopier copier(function);
  for (const auto& original : function.nodes()) {
    Node node = *original;
    if (const std::optional<size_t> captured = first_captured(node)) {
      std::vector<const Node*> weights(node.operands.size());
      node.operands.resize(*captured);
      for (size_t i = *captured; i < weights.size(); ++i) {
        const Value operand = original->operands[i];
        if (operand.is(Op::kConstant)) {
          weights[i] = operand.node;
        } else {
          node.operands.push_back(operand);
        }
      }
      for (FunctionRef* body : functions_in(node.attributes)) {
        *body = enclose_weights(*with_weights(**body, weights));
      }
    }
    copier.copy(std::move(node));
  }
  return copier.finish();
}

}  // namespace graphc
