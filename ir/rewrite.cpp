#include "ir/rewrite.h"

#include <algorithm>

#include "ir/dependencies.h"

namespace graphc {
namespace {

bool has_control_flow(const Node& node) {
  return node.op == Op::kIf || node.op == Op::kWhile || node.op == Op::kFor;
}

}  // namespace

std::vector<int> count_live_uses(const Function& function) {
  const SymbolBinders binders(function);
  std::vector<int> uses(function.nodes().size());
  for (const Value result : function.results()) ++uses[result.node->id];
  for (size_t id = uses.size(); id-- > 0;) {
    const Node& node = *function.nodes()[id];
    if (node.op == Op::kParameter || node.op == Op::kRequire) ++uses[id];
    if (uses[id] == 0) continue;
    for (const Value operand : node.operands) ++uses[operand.node->id];
    for (const Node* binder : binders.of(node)) ++uses[binder->id];
  }
  return uses;
}

Rewriter::Rewriter(const Function& function)
    : function_(function),
      uses_(count_live_uses(function)),
      mapped_(function.nodes().size()),
      builder_(function.name()) {}

Value Rewriter::operator[](Value old) const {
  const Value first = mapped_[old.node->id];
  return {first.node, first.result + old.result};
}

std::vector<Value> Rewriter::operands(const Node& old) const {
  std::vector<Value> values = old.operands;
  for (Value& value : values) value = (*this)[value];
  return values;
}

void Rewriter::replace(const Node& old, const Node& replacement) {
  mapped_[old.id] = replacement.value();
}

Value Rewriter::remake(const Node& old, const std::vector<Value>& operands) {
  if (old.op == Op::kView) {
    return builder_.flat_view(operands[0], old.type().shape, [&](const std::vector<Size>&) {
      return old.get<attr::IndexMap>().expression;
    });
  }
  if (old.op == Op::kCast) return builder_.cast(operands[0], old.type().dtype);
  if (old.op == Op::kBitcast) return builder_.bitcast(operands[0], old.type().dtype);
  if (old.op == Op::kQuantize) return builder_.quantize(operands[0], operands[1]);
  if (old.op == Op::kSelect) return builder_.select(operands[0], operands[1], operands[2]);
  if (old.kind() == OpKind::kElementwise) {
    return operands.size() == 1 ? builder_.unary(old.op, operands[0])
                                : builder_.binary(old.op, operands[0], operands[1]);
  }
  return builder_.append(old.op, operands, old.types, old.attributes).value();
}

FunctionRef Rewriter::run(const Rule& rule) {
  for (const auto& node : function_.nodes()) {
    if (uses_[node->id] == 0) continue;
    BuildSite& site = builder_.site();
    site.origins = node->origins;
    site.device = node->device;
    site.partition = node->partition;
    Value& mapped = mapped_[node->id];
    if (const auto replacement = rule(*node)) mapped = *replacement;
    if (mapped) continue;
    std::vector<Value> inputs = operands(*node);
    const bool composes = node->op == Op::kView && inputs[0].node->op != node->operands[0].node->op;
    mapped =
        composes
            ? remake(*node, inputs)
            : builder_.append(node->op, std::move(inputs), node->types, node->attributes).value();
  }
  std::vector<Value> results = function_.results();
  for (Value& result : results) result = (*this)[result];
  return builder_.finish(std::move(results));
}

FunctionRef transform_nested(const FunctionRef& function, const FunctionPass& pass) {
  const auto& nodes = function->nodes();
  if (std::none_of(nodes.begin(), nodes.end(),
                   [](auto& node) { return has_control_flow(*node); })) {
    return pass(*function);
  }
  Rewriter rewriter(*function);
  return pass(*rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (!has_control_flow(node)) return std::nullopt;
    Attributes attributes = node.attributes;
    for (FunctionRef* body : functions_in(attributes)) *body = transform_nested(*body, pass);
    rewriter.replace(node, rewriter.builder().append(node.op, rewriter.operands(node), node.types,
                                                     std::move(attributes)));
    return std::nullopt;
  }));
}

}  // namespace graphc
