#include "passes/weights/recipe.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/limits.h"
#include "ir/builder/trace.h"
#include "ir/encoding.h"
#include "ir/eval/evaluator.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr int kMostNodes = 96;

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
  if (const auto* unpack = std::get_if<attr::Unpack>(&node.attributes)) {
    return std::string(to_string(unpack->format)) + to_string(unpack->layout);
  }
  if (const auto* dequantize = std::get_if<attr::Dequantize>(&node.attributes)) {
    return fmt::format("{} {}", dequantize->block, dequantize->zero);
  }
  return std::nullopt;
}

bool is_made_of_constants(const Node& node, int& budget) {
  const bool is_cheap = node.kind() == OpKind::kElementwise || node.kind() == OpKind::kDecoding ||
                        (node.kind() == OpKind::kMovement && node.op != Op::kGather);
  if (--budget < 0 || (!is_cheap && node.op != Op::kConstant && node.op != Op::kFill)) return false;
  return is_static(node) && std::ranges::all_of(node.operands, [&](Value operand) {
           return is_made_of_constants(*operand.node, budget);
         });
}

}  // namespace

Tensor evaluate_later(const Node& node, std::vector<Tensor> operands) {
  constexpr int64_t kSmallBytes = 4096;
  if (is_reshape(node)) return operands[0].reshaped(evaluate(node.type().shape, {}));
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

attr::Constant constant_of(Value work_on_weights) {
  const Node& node = *work_on_weights.node;
  if (node.op == Op::kConstant) return node.get<attr::Constant>();
  std::vector<Tensor> operands;
  std::string name;
  for (const Value operand : node.operands) {
    attr::Constant source = constant_of(operand);
    operands.push_back(std::move(source.tensor));
    if (name.empty()) name = std::move(source.name);
  }
  return {evaluate_later(node, std::move(operands)), std::move(name)};
}

Value stored(Builder& builder, Value work_on_weights) {
  if (work_on_weights.is(Op::kConstant)) return work_on_weights;
  attr::Constant constant = constant_of(work_on_weights);
  return builder.constant(std::move(constant.tensor), std::move(constant.name));
}

Value folded(Builder& builder, Value value) {
  return !value.is(Op::kFill) && is_made_of_constants(value) ? stored(builder, value) : value;
}

bool is_made_of_constants(Value value) {
  int budget = kMostNodes;
  return is_made_of_constants(*value.node, budget);
}

bool has_fixed_map(const Node& node) {
  const auto* map = std::get_if<attr::IndexMap>(&node.attributes);
  const auto is_coordinate = [](Size symbol) { return symbol.index_extent().has_value(); };
  return map != nullptr && constant_sizes(node.type().shape) &&
         std::ranges::all_of(map->expression.symbols(), is_coordinate);
}

bool is_weight(Value value) {
  if (!value.is(Op::kView)) return value.is(Op::kConstant);
  const Value source = value.node->operands[0];
  return source.is(Op::kConstant) && has_fixed_map(*value.node) &&
         value.type().bytes().value() <= source.type().bytes().value() + limits::kFoldedGrowthBytes;
}

bool is_own_weight(const Rewriter& rewriter, Value value) {
  return is_weight(value) && rewriter.uses(*value.node) == 1 &&
         (value.is(Op::kConstant) || rewriter.uses(*value.node->operands[0].node) == 1);
}

bool is_depth_major(Value weight) {
  if (!weight.is(Op::kView)) return false;
  const auto strided = as_strided(weight.node->get<attr::IndexMap>().expression, weight.shape());
  return strided && strided->offset == 0 && strided->strides[weight.rank() - 2] == 1 &&
         strided->strides.back() == weight.size(-2);
}

Value copy_weight(Builder& builder, Value weight) {
  const Node& node = *weight.node;
  std::vector<Value> operands = node.operands;
  for (Value& operand : operands) operand = copy_weight(builder, operand);
  return builder.append(node.op, std::move(operands), node.types, node.attributes).value();
}

}  // namespace graphc
