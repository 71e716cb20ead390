#include "ir/import/fx/python/plain_calls.h"

#include <algorithm>

#include "ir/import/fx/python/overloads.h"

namespace graphc::fx::python {
namespace {

using Kind = Expression::Kind;

Expression text_literal(std::string_view text, size_t offset) {
  return {.literal = std::string(text), .offset = offset};
}

// The path may have several steps, as in "data.T".
Expression attribute_of(Expression owner, std::string_view path) {
  Expression attribute{.kind = Kind::kCall, .text = "getattr", .offset = owner.offset};
  attribute.parts.push_back(std::move(owner));
  attribute.parts.push_back(text_literal(path, attribute.offset));
  return attribute;
}

// Calls what `path`, such as "data.mul_", leads to from the first argument.
void make_method_call(Expression& call, const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot != std::string::npos) {
    call.parts[0] = attribute_of(std::move(call.parts[0]), path.substr(0, dot));
  }
  call.text = std::string(kMethod) + path.substr(dot + 1);
}

void replace_by_first_part(Expression& expression) {
  Expression part = std::move(expression.parts.front());
  part.keyword = std::move(expression.keyword);
  expression = std::move(part);
}

void rewrite_call(Expression& call) {
  std::vector<Expression>& parts = call.parts;
  if (call.text == "call_method" && parts.size() > 1 && parts[1].literal.is<std::string>()) {
    const std::string path = *parts[1].literal.get<std::string>();
    parts.erase(parts.begin() + 1);
    make_method_call(call, path);
  }
  if (call.text == "torch.Tensor.__getitem__") call.text = kGetItem;
  if (call.text == "torch.Tensor.__setitem__") call.text = kSetItem;
  if ((call.text == kGetItem || call.text == kSetItem) && parts.size() > 1 && parts[1].is_tuple) {
    std::vector<Expression> subscripts = std::move(parts[1].parts);
    parts.insert(parts.erase(parts.begin() + 1), std::make_move_iterator(subscripts.begin()),
                 std::make_move_iterator(subscripts.end()));
  } else if (call.text == kSlice && !parts.empty() && parts.size() <= 3) {
    if (parts.size() == 1) parts.insert(parts.begin(), Expression{});
    parts.resize(3);
    parts.insert(parts.begin(), text_literal(kSlice, call.offset));
    call.kind = Kind::kList;
  } else if (call.text == "device" || call.text == "torch.device" || call.text == "torch.Size") {
    if (!parts.empty()) replace_by_first_part(call);
  }
}

}  // namespace

void to_plain_calls(Expression& expression,
                    const std::function<bool(const std::string&)>& is_variable) {
  for (Expression& part : expression.parts) to_plain_calls(part, is_variable);
  const std::string& text = expression.text;
  const size_t dot = text.find('.');
  const bool starts_at_variable =
      dot != std::string::npos && !expression.is_operator && is_variable(text.substr(0, dot));
  const auto variable = [&] {
    return Expression{
        .kind = Kind::kName, .text = text.substr(0, dot), .offset = expression.offset};
  };
  if (expression.kind == Kind::kName && (starts_at_variable || text == "Ellipsis")) {
    Expression value = starts_at_variable ? attribute_of(variable(), text.substr(dot + 1))
                                          : text_literal(kEllipsis, expression.offset);
    value.keyword = std::move(expression.keyword);
    expression = std::move(value);
  } else if (expression.kind == Kind::kCall && starts_at_variable) {
    expression.parts.insert(expression.parts.begin(), variable());
    make_method_call(expression, text.substr(dot + 1));
  }
  if (expression.kind == Kind::kCall) rewrite_call(expression);
}

std::string target_of(std::string_view callee) {
  // FX makes an identifier of the name of a function from outside torch.
  constexpr std::pair<std::string_view, std::string_view> kModules[] = {
      {"math_", "math."}, {"_operator_", "operator."}, {"einops_einops_", "einops.einops."}};
  for (const auto& [printed, module] : kModules) {
    if (!callee.starts_with(printed)) continue;
    return fmt::format("{}{}", module, callee.substr(printed.size()));
  }
  std::string target = canonical_target(callee);
  // A plugin has an operator under the name of an overload.
  const bool is_packet = callee.starts_with("torch.ops.") && std::ranges::count(target, '.') == 1;
  const bool is_foreign = is_packet && !target.starts_with("higher_order.");
  return is_foreign && overloads_of(target).empty() ? target + ".default" : target;
}

std::optional<int> unwrap_subgraph_call(Node& node) {
  const bool is_function = node.target == "higher_order.autograd_function_apply";
  const bool is_wrapper = node.target == "higher_order.tag_activation_checkpoint" ||
                          node.target == "higher_order.wrap_activation_checkpoint" ||
                          node.target == "higher_order.wrap";
  if (!is_wrapper && !(is_function && node.arguments.size() > 1)) return std::nullopt;
  node.target = kCallModule;
  std::erase_if(node.arguments, [](const Argument& each) { return !each.keyword.empty(); });
  if (!is_function || node.arguments.size() < 2) return std::nullopt;
  // The forward graph takes a context where the backward graph stood, and returns what it saves
  // too.
  node.arguments[1].value = Object();
  return 0;
}

}  // namespace graphc::fx::python
