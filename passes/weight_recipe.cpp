#include "passes/weight_recipe.h"

#include <fmt/core.h>

#include "ir/evaluator.h"

namespace graphc {
namespace {

// With the operator's name, all that decides the result besides its type and its operands.
std::optional<std::string> describe_attributes(const Node& node) {
  if (node.kind() == OpKind::kElementwise) return "";
  if (const auto* map = std::get_if<attr::IndexMap>(&node.attributes)) {
    return map->expression.to_string();
  }
  if (const auto* fill = std::get_if<attr::Fill>(&node.attributes)) {
    return std::to_string(fill->value.bits());
  }
  if (const auto* pad = std::get_if<attr::Pad>(&node.attributes)) {
    return to_string(pad->low) + std::to_string(pad->value.bits());
  }
  if (const auto* concat = std::get_if<attr::Concat>(&node.attributes)) {
    return std::to_string(concat->axis);
  }
  return std::nullopt;
}

}  // namespace

Tensor evaluate_later(const Node& node, std::vector<Tensor> operands) {
  constexpr int64_t kSmallBytes = 4096;
  const std::optional<std::string> attributes =
      node.type().bytes().value() > kSmallBytes ? describe_attributes(node) : std::nullopt;
  if (!attributes) {
    for (Tensor& operand : operands) operand = operand.loaded();
    SizeBindings none;
    return evaluate(node, operands, none)[0];
  }
  // The node's own function does not outlive the pass.
  auto alone = std::make_shared<Function>("recipe");
  Node copy{node.op, node.operands, node.types, node.attributes};
  for (Value& operand : copy.operands) {
    operand = alone->append({Op::kParameter, {}, {operand.type()}, attr::Parameter{}}).value();
  }
  alone->set_results({alone->append(std::move(copy)).value()});
  return Tensor::deferred(
      node.type().dtype, evaluate(node.type().shape, {}),
      {fmt::format("{} {} {}", info(node.op).name, node.type().to_string(), *attributes),
       std::move(operands),
       [alone](std::span<const Tensor> ingredients) { return evaluate(*alone, ingredients)[0]; }});
}

}  // namespace graphc
