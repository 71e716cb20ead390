#include "passes/probe.h"

#include <unordered_map>

#include "core/error.h"
#include "ir/nesting.h"

namespace graphc {
namespace {

// Copies a function's nodes in order. `add` appends what stands for a node, whose operands are
// already those of the copy.
template <typename Add>
std::shared_ptr<Function> copy_nodes(const Function& function, const Add& add) {
  auto copy = std::make_shared<Function>(function.name());
  std::vector<const Node*> copies;
  copies.reserve(function.nodes().size());
  const auto translate = [&](std::vector<Value> values) {
    for (Value& value : values) value.node = copies[value.node->id];
    return values;
  };
  for (const auto& original : function.nodes()) {
    Node node = *original;
    node.operands = translate(std::move(node.operands));
    copies.push_back(&add(*copy, std::move(node)));
  }
  copy->set_results(translate(function.results()));
  return copy;
}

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

}  // namespace

void expose_kernel_results(Module& module) {
  std::vector<Value> results;
  const auto main = copy_nodes(*module.main, [&](Function& copy, Node node) -> const Node& {
    const Node& added = copy.append(std::move(node));
    if (added.kind() != OpKind::kNested) return added;
    for (int i = 0; i < std::ssize(added.types); ++i) results.push_back(added.value(i));
    return added;
  });
  module.outputs.clear();
  for (size_t i = 0; i < results.size(); ++i) module.outputs.push_back(fmt::format("probe{}", i));
  results.insert(results.end(), main->results().end() - std::ssize(module.states),
                 main->results().end());
  main->set_results(std::move(results));
  module.main = main;
}

FunctionRef widen_to_f32(const FunctionRef& main) {
  std::unordered_map<const Function*, FunctionRef> widened;
  for (const Function* function : callees_first(*main)) {
    size_t next = 0;
    widened[function] = copy_nodes(*function, [&](Function& copy, Node node) -> const Node& {
      const Node& original = *function->nodes()[next++];
      if (node.op == Op::kBitcast) {
        return append_between_casts(copy, std::move(node), original.operands[0].dtype());
      }
      if (node.op == Op::kConstant || (node.op == Op::kParameter && function == main.get())) {
        return append_between_casts(copy, std::move(node), DType::kF32);
      }
      for (FunctionRef* callee : functions_in(node.attributes)) *callee = widened.at(callee->get());
      return append_widened(copy, std::move(node));
    });
  }
  return widened.at(main.get());
}

}  // namespace graphc
