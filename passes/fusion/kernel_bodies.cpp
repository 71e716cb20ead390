#include "passes/fusion/kernel_bodies.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/index_map.h"
#include "passes/fusion/fusion_plan.h"

namespace graphc {
namespace {

// A body serves every layer, so a weight is named for its role: "layer.3.query.bias" is "bias".
std::string parameter_name(Value value) {
  if (value.is(Op::kParameter)) return snake_case(value.node->get<attr::Parameter>().name, "input");
  if (!value.is(Op::kConstant)) return "x";
  const std::string& name = value.node->get<attr::Constant>().name;
  const std::string role = snake_case(name.substr(name.find_last_of("./") + 1), "weight");
  return role.find_first_of("0123456789") == std::string::npos ? role : "weight";
}

void describe_sweeps(const KernelNodes& kernel, Function& body, KernelDescription& description) {
  if (kernel.sweeps.empty()) return;
  const Value product = description.part(Role::kAnchor);
  for (size_t result = 0; result < kernel.results.size(); ++result) {
    const ColumnSweep& sweep =
        *std::ranges::find(kernel.sweeps, kernel.results[result], &ColumnSweep::result);
    const auto add_view = [&](Role role, Value of, Size position) {
      const Type type{of.dtype(), sweep.shape};
      const Node view{Op::kView, {of}, {type}, attr::IndexMap{position}, {}, product.node->device};
      description.parts.push_back({role, body.append(view).value()});
    };
    const std::vector<Size> at = coordinates(sweep.shape);
    add_view(Role::kSweptColumns, product,
             at[0] * product.size(1) + sweep.first + at[1] * sweep.shape[2] + at[2]);
    add_view(Role::kSweptResult, stored_value(body.results()[result]), sweep.position);
  }
}

FunctionRef build(const KernelNodes& kernel, Device device, std::string name) {
  const bool named = !name.empty();
  auto body = std::make_shared<Function>(std::move(name));
  std::unordered_map<Value, Value> parameters;
  std::unordered_map<const Node*, const Node*> copies;
  std::unordered_map<const Node*, const Node*> unrounded;
  for (const Value operand : kernel.operands) {
    const attr::Parameter parameter{0, named ? parameter_name(operand) : ""};
    parameters[operand] = body->append({Op::kParameter, {}, {operand.type()}, parameter}).value();
  }
  const auto copy_of = [&](const Node& node) {
    return Node{node.op, node.operands, node.types, node.attributes, {}, device};
  };
  for (const Node* member : kernel.members) {
    if (member->op == Op::kFill && member != kernel.members.back()) continue;
    Node copy = copy_of(*member);
    for (size_t which = 0; which < copy.operands.size(); ++which) {
      Value& operand = copy.operands[which];
      // Each use gets its own fill, so that a body's form does not depend on which are equal.
      if (operand.is(Op::kFill) && !reads_from_memory(*member, which)) {
        operand = body->append(copy_of(*operand.node)).value();
        continue;
      }
      const auto inside = copies.find(operand.node);
      const bool computed = inside != copies.end() && !reads_from_memory(*member, which);
      operand = computed ? inside->second->value() : parameters.at(operand);
    }
    const Node*& result = copies[member] = unrounded[member] = &body->append(std::move(copy));
    if (std::ranges::find(kernel.rounded, member) != kernel.rounded.end()) {
      result = &body->append({Op::kCast, {result->value()}, member->types, {}, {}, device});
    }
  }
  std::vector<Value> results;
  results.reserve(kernel.results.size());
  for (const Node* result : kernel.results) results.push_back(copies.at(result)->value());
  body->set_results(std::move(results));
  KernelDescription description = kernel.description.moved([&](Value value) {
    const bool is_read_later = kernel.description.has(Role::kLogits, value);
    return (is_read_later ? copies : unrounded).at(value.node)->value();
  });
  describe_sweeps(kernel, *body, description);
  body->describe(std::move(description));
  return body;
}

// The source operators that do the work, such as "conv_add_relu".
std::string name_of(const KernelNodes& kernel, const Module& module) {
  constexpr size_t kMostWords = 4;
  std::vector<std::pair<bool, std::string>> words;  // minor?, word
  for (const Node* member : kernel.members) {
    const bool minor = member->kind() == OpKind::kElementwise;
    const bool idle = member->kind() == OpKind::kLeaf || member->op == Op::kView ||
                      member->kind() == OpKind::kDecoding || member->op == Op::kPad ||
                      member->op == Op::kCast || member->op == Op::kPlace;
    if (idle && (member != kernel.members.back() || !words.empty())) continue;
    std::string_view op = info(member->op).name;
    if (!member->origins.empty()) op = module.sources[member->origins.front()].op;
    // An ATen operator ends in its overload, and any other name starts with its domain.
    op = op.starts_with("aten.") ? op.substr(5, op.find('.', 5) - 5) : op.substr(op.rfind('.') + 1);
    std::string word = snake_case(op, "op");
    // Capitals inside these words do not start new ones.
    for (const std::string_view split : {"mat_mul", "na_n"}) {
      const size_t at = word.find(split);
      if (at != std::string::npos) word.erase(at + split.find('_'), 1);
    }
    const auto same = std::find_if(words.begin(), words.end(),
                                   [&](const auto& entry) { return entry.second == word; });
    if (same == words.end()) {
      words.emplace_back(minor, std::move(word));
    } else {
      same->first = same->first && minor;
    }
  }
  for (size_t which = words.size(); words.size() > kMostWords && which-- > 0;) {
    if (words[which].first) words.erase(words.begin() + static_cast<ptrdiff_t>(which));
  }
  // The prefix keeps a kernel from being called `exp` or `and`.
  std::string name = "fused";
  for (const auto& word : std::span(words).first(std::min(words.size(), kMostWords))) {
    name += "_" + word.second;
  }
  return name;
}

}  // namespace

FunctionRef KernelBodies::body_of(const KernelNodes& kernel, Device device) {
  if (FunctionRef equal = interner_.find(*build(kernel, device, ""))) return equal;
  FunctionRef body = build(kernel, device, names_.claim(name_of(kernel, module_)));
  interner_.add(body);
  return body;
}

}  // namespace graphc
