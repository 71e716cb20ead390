#include "ir/import/fx/symbols.h"

#include <algorithm>
#include <cstdlib>

#include "core/support/error.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

using Syntax = Expression::Kind;

// u0, zuf0 and the like come from data; the others come from the inputs' shapes.
bool is_data_dependent(const std::string& name) {
  return name.starts_with('u') || name.starts_with('z');
}

}  // namespace

Object evaluate(Builder& b, const Expression& expression, const Resolver& resolve,
                bool may_read_back) {
  if (std::optional<Object> resolved = resolve(expression)) return std::move(*resolved);
  if (expression.kind == Syntax::kLiteral) return expression.literal;
  if (expression.kind == Syntax::kName) {
    if (expression.text == "true") return Condition{1};
    if (expression.text == "false") return Condition{0};
    throw InputError("'{}' is not defined", expression.text);
  }
  List operands;
  for (const Expression& part : expression.parts) {
    if (part.keyword.empty()) operands.push_back(evaluate(b, part, resolve, may_read_back));
  }
  if (expression.kind == Syntax::kList) return operands;
  // SymPy writes Float('0.5', precision=53).
  if (expression.calls("Float") && operands.size() == 1 && operands[0].is<std::string>()) {
    return evaluate(b, parse_expression(*operands[0].get<std::string>()), resolve);
  }
  return apply_number_function(b, expression.text, operands, may_read_back);
}

std::optional<std::string> symbol_name(const Expression& expression) {
  if (expression.kind == Syntax::kName && expression.text != "true" && expression.text != "false") {
    return expression.text;
  }
  if (!expression.calls("Symbol") || expression.parts.empty()) return std::nullopt;
  const auto* name = expression.parts.front().literal.get<std::string>();
  return name ? std::optional(*name) : std::nullopt;
}

std::vector<std::string> symbol_names(const Expression& expression) {
  std::vector<std::string> names;
  std::vector<const Expression*> pending = {&expression};
  while (!pending.empty()) {
    const Expression* next = pending.back();
    pending.pop_back();
    if (const auto name = symbol_name(*next)) {
      if (std::ranges::find(names, *name) == names.end()) names.push_back(*name);
    } else {
      for (const Expression& part : next->parts) pending.push_back(&part);
    }
  }
  return names;
}

Range Symbols::range(const std::string& name) const {
  const auto found = ranges_.find(name);
  if (is_data_dependent(name)) return found == ranges_.end() ? Range{} : found->second;
  const int64_t least = may_be_zero_.contains(name) ? 0 : 1;
  if (found == ranges_.end()) return {least, kUnbounded};
  // Tracing assumes that a size is at least 2, but PyTorch runs the program on 1 all the same.
  Range range = found->second;
  if (range.min == 2) range.min = least;
  return range;
}

Range Symbols::range_of_expression(const std::string& text) {
  const std::optional<std::string> name = symbol_name(parse(text));
  return name ? range(*name) : Range{};
}

void Symbols::bind(const std::string& name, Size value, const std::string& what) {
  const auto [entry, is_new] = values_.emplace(name, value);
  if (is_new) {
    require_in_range(b_, value, range(name), what);
  } else {
    b_.unify(entry->second, value, fmt::format("{} and {}", name, what));
  }
}

const Expression& Symbols::parse(const std::string& text) {
  const auto found = parsed_.find(text);
  if (found != parsed_.end()) return found->second;
  return parsed_.emplace(text, parse_expression(text)).first->second;
}

std::optional<Size> Symbols::value_of(const std::string& text) {
  if (const auto constant = parse_count(text)) return *constant;
  if (const auto found = evaluated_.find(text); found != evaluated_.end()) return found->second;
  const std::optional<Size> value = value_of(
      text, [](const std::string& name) -> Size { throw InputError("{} is not bound", name); });
  if (value) evaluated_.emplace(text, *value);
  return value;
}

std::optional<Size> Symbols::value_of(const std::string& text,
                                      const std::function<Size(const std::string&)>& unbound) {
  const auto resolve = [&](const Expression& part) -> std::optional<Object> {
    const std::optional<std::string> name = symbol_name(part);
    if (!name) return std::nullopt;
    const auto found = values_.find(*name);
    return found == values_.end() ? unbound(*name) : found->second;
  };
  try {
    return evaluate(b_, parse(text), resolve).integer();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void require_in_range(Builder& b, Size value, Range range, const std::string& what) {
  if (range.min != -kUnbounded) {
    b.require(is_less_equal(range.min, value),
              fmt::format("{} must be at least {}, but is {}", what, range.min, value.to_string()));
  }
  if (range.max != kUnbounded) {
    b.require(is_less_equal(value, range.max),
              fmt::format("{} must be at most {}, but is {}", what, range.max, value.to_string()));
  }
}

}  // namespace graphc::fx
