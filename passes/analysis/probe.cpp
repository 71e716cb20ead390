#include "passes/analysis/probe.h"

#include <unordered_map>

#include "core/support/error.h"
#include "ir/copier.h"
#include "ir/nesting.h"

namespace graphc {
namespace {

const Node& append_cast(Function& function, Value value, DType dtype) {
  return function.append({Op::kCast, {value}, {{dtype, value.shape()}}});
}

// Appends a node that must keep its own types, between casts from and to f32.
const Node& append_between_casts(Function& function, Node node, DType operand_dtype) {
  if (!node.operands.empty() && is_half(operand_dtype)) {
    node.operands[0] = append_cast(function, node.operands[0], operand_dtype).value();
  }
  const Node& added = function.append(std::move(node));
  return is_half(added.type().dtype) ? append_cast(function, added.value(), DType::kF32) : added;
}

const Node& append_widened(Function& function, Node node) {
  for (Type& type : node.types) {
    if (is_half(type.dtype)) type.dtype = DType::kF32;
  }
  if (auto* fill = std::get_if<attr::Fill>(&node.attributes)) {
    fill->value = fill->value.cast(node.type().dtype);
  } else if (auto* pad = std::get_if<attr::Pad>(&node.attributes)) {
    pad->value = pad->value.cast(node.type().dtype);
  }
  return function.append(std::move(node));
}

// The pieces that are yet to be placed must compare equal too.
Value append_zeros(Function& function, const Type& type, const Node& reader) {
  auto body = std::make_shared<Function>(fmt::format("zeros_{}", function.nodes().size()));
  const attr::Fill zero{Scalar::from_int(type.dtype, 0)};
  body->set_results({body->append({Op::kFill, {}, {type}, zero}).value()});
  body->describe({});
  return function
      .append({Op::kFusion, {}, {type}, attr::Call{body}, {}, reader.device, reader.partition})
      .value();
}

}  // namespace

void expose_kernel_results(Module& module) {
  const Function& main = *module.main;
  std::vector<Value> results;
  for (const auto& node : main.nodes()) {
    if (node->kind() != OpKind::kNested) continue;
    for (int i = 0; i < std::ssize(node->types); ++i) results.push_back(node->value(i));
  }
  module.outputs.clear();
  for (size_t i = 0; i < results.size(); ++i) module.outputs.push_back(fmt::format("probe{}", i));
  results.insert(results.end(), main.results().end() - std::ssize(module.states),
                 main.results().end());
  FunctionCopier copier(main);
  for (const auto& node : main.nodes()) {
    for (const Value operand : node->operands) {
      if (!operand.is(Op::kEmpty)) continue;
      copier.redirect(operand, append_zeros(copier.target(), operand.type(), *node));
    }
    if (node->op != Op::kEmpty) copier.copy(*node);
  }
  FunctionRef copy = copier.finish();
  copier.target().set_results(copier.copies_of(std::move(results)));
  module.main = std::move(copy);
}

FunctionRef widen_to_f32(const FunctionRef& main) {
  std::unordered_map<const Function*, FunctionRef> widened;
  for (const Function* function : callees_first(*main)) {
    FunctionCopier copier(*function);
    const auto append = [&](const Node& original) -> const Node& {
      Function& copy = copier.target();
      Node node = original;
      node.operands = copier.copies_of(original.operands);
      if (node.op == Op::kBitcast) {
        return append_between_casts(copy, std::move(node), original.operands[0].dtype());
      }
      if (node.op == Op::kConstant || (node.op == Op::kParameter && function == main.get())) {
        return append_between_casts(copy, std::move(node), DType::kF32);
      }
      for (FunctionRef* callee : functions_in(node.attributes)) *callee = widened.at(callee->get());
      return append_widened(copy, std::move(node));
    };
    for (const auto& node : function->nodes()) copier.redirect(*node, append(*node).value());
    widened[function] = copier.finish();
  }
  return widened.at(main.get());
}

}  // namespace graphc
