// Parses the Python expressions in text dumps, guards and SymPy sizes. Nothing is evaluated here.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/import/fx/object.h"

namespace graphc::fx {

// Operators, subscripts and attributes are calls: `a + b` calls operator.add, `a[i]`
// operator.getitem, `f().x` getattr(f(), "x"), and `f().g(y)` call_method(f(), "g", y). In a
// subscript, `i:j` is slice(i, j).
struct Expression {
  enum class Kind : uint8_t { kLiteral, kName, kList, kCall };

  Kind kind = Kind::kLiteral;
  Object literal;
  std::string text;               // a name, dots included, or the callee
  std::vector<Expression> parts;  // arguments, or the items of a list, tuple or dict
  std::string keyword;            // if this is a keyword argument
  size_t offset = 0;
  int height = 0;
  int64_t count = 1;  // of the expressions in this tree
  bool is_tuple = false;
  bool is_operator = false;  // a call whose callee the text does not spell

  bool calls(std::string_view callee) const { return kind == Kind::kCall && text == callee; }
};

class PythonParser {
 public:
  // Describes an offset in the text for a message.
  using Locator = std::function<std::string(size_t)>;

  explicit PythonParser(std::string_view text, size_t offset = 0, Locator locate = {});

  Expression expression();
  std::string name();
  std::string string();
  // Takes a punctuation mark or a keyword.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  bool next_is(std::string_view token);
  // Line ends are blanks between brackets. These two say so for brackets that the caller reads.
  void open_bracket(std::string_view token);
  bool close_bracket(std::string_view token);

  bool at_line_end();
  size_t offset();  // of the next token
  [[noreturn]] void fail(size_t offset, std::string_view message) const;

 private:
  Expression boolean(int level);
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression unary();
  Expression postfix();
  Expression atom();
  Expression number();
  Expression subscript();
  Expression slice();
  std::vector<Expression> items(std::string_view closer, bool* had_comma = nullptr);
  Expression combine(Expression::Kind kind, std::string_view callee, std::vector<Expression> parts,
                     size_t offset) const;
  Expression call(std::string_view callee, Expression first,
                  std::optional<Expression> second = std::nullopt) const;
  char peek();
  void descend();

  std::string_view text_;
  size_t position_;
  Locator locate_;
  int brackets_ = 0;
  int depth_ = 0;
};

// The whole of `text`. Throws InputError.
Expression parse_expression(std::string_view text);

// None, True, inf, torch.float32, torch.channels_last and the like.
std::optional<Object> named_constant(std::string_view name);

}  // namespace graphc::fx
