// What PyTorch's symbols (s0, u1) stand for, and the values of expressions over them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/import/fx/text/python_syntax.h"

namespace graphc::fx {

// Has the first try at each part of an expression.
using Resolver = std::function<std::optional<Object>(const Expression&)>;
// Throws InputError, also if the model would have to read a value back and may not.
Object evaluate(Builder& b, const Expression& expression, const Resolver& resolve,
                bool may_read_back = false);

// The symbol that an expression is: s0, or Symbol('s0', ...).
std::optional<std::string> symbol_name(const Expression& expression);
std::vector<std::string> symbol_names(const Expression& expression);

class Symbols {
 public:
  Symbols(Builder& b, const std::map<std::string, Range>& ranges) : b_(b), ranges_(ranges) {}

  // The values that the program allows a symbol, or one of the expressions in its constraints.
  Range range(const std::string& name) const;
  // Tracing assumes of every size that it is at least 2. This one may be 0, as a cache is at first.
  void allow_zero(const std::string& name) { may_be_zero_.insert(name); }
  // The range of the symbol that `text` is, or else no limit.
  Range range_of_expression(const std::string& text);

  bool is_bound(const std::string& name) const { return values_.contains(name); }
  // Requires that the value is in range, and equal to any earlier one. `what` is for messages.
  void bind(const std::string& name, Size value, const std::string& what);

  const Expression& parse(const std::string& text);
  // None if a symbol is not bound, or if the value is no expression of sizes.
  std::optional<Size> value_of(const std::string& text);
  // The same, with `unbound` giving the other symbols. Nothing is remembered.
  std::optional<Size> value_of(const std::string& text,
                               const std::function<Size(const std::string&)>& unbound);

 private:
  Builder& b_;
  const std::map<std::string, Range>& ranges_;
  std::set<std::string> may_be_zero_;
  std::unordered_map<std::string, Size> values_;
  std::unordered_map<std::string, Expression> parsed_;
  std::unordered_map<std::string, Size> evaluated_;
};

// Fails the run unless `value` is in `range`.
void require_in_range(Builder& b, Size value, Range range, const std::string& what);

}  // namespace graphc::fx
