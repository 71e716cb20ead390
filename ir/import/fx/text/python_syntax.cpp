#include "ir/import/fx/text/python_syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>
#include <span>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/program.h"

namespace graphc::fx {
namespace {

using Kind = Expression::Kind;

struct Infix {
  std::string_view token;
  std::string_view callee;
};

constexpr Infix kComparisons[] = {{"==", "operator.eq"},         {"!=", "operator.ne"},
                                  {"<=", "operator.le"},         {">=", "operator.ge"},
                                  {"<", "operator.lt"},          {">", "operator.gt"},
                                  {"is not", "operator.is_not"}, {"is", "operator.is_"}};
constexpr Infix kOr[] = {{"|", "operator.or_"}};
constexpr Infix kXor[] = {{"^", "operator.xor"}};
constexpr Infix kAnd[] = {{"&", "operator.and_"}};
constexpr Infix kShifts[] = {{"<<", "operator.lshift"}, {">>", "operator.rshift"}};
constexpr Infix kSums[] = {{"+", "operator.add"}, {"-", "operator.sub"}};
constexpr Infix kProducts[] = {{"//", "operator.floordiv"},
                               {"/", "operator.truediv"},
                               {"*", "operator.mul"},
                               {"%", "operator.mod"},
                               {"@", "operator.matmul"}};
// Loosest first.
constexpr std::span<const Infix> kLevels[] = {kOr, kXor, kAnd, kShifts, kSums, kProducts};

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_word_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) || c == '_' || byte >= 0x80;
}

Expression literal(Object value, size_t offset) {
  return {.literal = std::move(value), .offset = offset};
}

// Python has literals for imaginary numbers only, and prints the others as 1-2j or complex(1, -2).
std::optional<ComplexNumber> complex_literal(std::string_view callee,
                                             const std::vector<Expression>& parts) {
  if (parts.empty() || parts.size() > 2) return std::nullopt;
  const auto* z = parts.back().literal.get<ComplexNumber>();
  if (z && callee == "operator.neg") return ComplexNumber{-z->real, -z->imaginary};
  const std::optional<double> first = parts.front().literal.constant();
  if (!first) return std::nullopt;
  if (z && callee == "operator.add") return ComplexNumber{*first + z->real, z->imaginary};
  if (z && callee == "operator.sub") return ComplexNumber{*first - z->real, -z->imaginary};
  const std::optional<double> second = parts.back().literal.constant();
  if (callee != "complex" || parts.size() != 2 || !second) return std::nullopt;
  return ComplexNumber{*first, *second};
}

}  // namespace

PythonParser::PythonParser(std::string_view text, size_t offset, Locator locate)
    : text_(text), position_(offset), locate_(std::move(locate)) {}

void PythonParser::fail(size_t offset, std::string_view message) const {
  if (locate_) throw InputError("{}: {}", locate_(offset), message);
  throw InputError("cannot read '{}': {}", text_.substr(0, 200), message);
}

char PythonParser::peek() {
  while (position_ < text_.size()) {
    const char c = text_[position_];
    if (c == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == ' ' || c == '\t' || (c == '\n' && brackets_ > 0)) {
      ++position_;
    } else {
      return c;
    }
  }
  return '\n';
}

size_t PythonParser::offset() {
  peek();
  return position_;
}

bool PythonParser::at_line_end() {
  return peek() == '\n';
}

bool PythonParser::next_is(std::string_view token) {
  const std::string_view rest = text_.substr(offset());
  if (!rest.starts_with(token)) return false;
  return !is_word_character(token.back()) || rest.size() == token.size() ||
         !is_word_character(rest[token.size()]);
}

bool PythonParser::accept(std::string_view token) {
  if (!next_is(token)) return false;
  position_ += token.size();
  return true;
}

void PythonParser::expect(std::string_view token) {
  if (!accept(token)) fail(offset(), fmt::format("expected '{}'", token));
}

void PythonParser::open_bracket(std::string_view token) {
  expect(token);
  ++brackets_;
}

bool PythonParser::close_bracket(std::string_view token) {
  if (!accept(token)) return false;
  --brackets_;
  return true;
}

std::string PythonParser::name() {
  const size_t start = offset();
  if (!is_word_character(peek()) || is_digit(peek())) fail(start, "expected a name");
  while (position_ < text_.size() &&
         (is_word_character(text_[position_]) || text_[position_] == '.')) {
    ++position_;
  }
  return std::string(text_.substr(start, position_ - start));
}

std::string PythonParser::string() {
  const size_t start = offset();
  const char quote = peek();
  if (quote != '"' && quote != '\'') fail(start, "expected a quoted string");
  std::string value;
  for (++position_; position_ < text_.size() && text_[position_] != '\n'; ++position_) {
    if (text_[position_] == quote) {
      ++position_;
      return value;
    }
    const bool escaped = text_[position_] == '\\' && position_ + 1 < text_.size();
    position_ += escaped;
    value += escaped && text_[position_] == 'n' ? '\n' : text_[position_];
  }
  fail(start, "the string is not closed");
}

Expression PythonParser::combine(Kind kind, std::string_view callee, std::vector<Expression> parts,
                                 size_t offset) const {
  if (const auto number = complex_literal(callee, parts)) return literal(*number, offset);
  int height = 0;
  int64_t count = 1;
  for (const Expression& part : parts) {
    height = std::max(height, part.height + 1);
    count += part.count;
  }
  // A long sum is a tall tree, though it nests no brackets, and `a < b < c` holds b twice.
  if (!limits::kOperatorChain.allows(height)) fail(offset, limits::kOperatorChain.refusal());
  if (!limits::kExpressionParts.allows(count)) fail(offset, limits::kExpressionParts.refusal());
  return {.kind = kind,
          .text = std::string(callee),
          .parts = std::move(parts),
          .offset = offset,
          .height = height,
          .count = count};
}

Expression PythonParser::call(std::string_view callee, Expression first,
                              std::optional<Expression> second) const {
  const size_t start = first.offset;
  std::vector<Expression> parts;
  parts.push_back(std::move(first));
  if (second) parts.push_back(std::move(*second));
  Expression result = combine(Kind::kCall, callee, std::move(parts), start);
  result.is_operator = true;
  return result;
}

// A bracket passes through both expression() and unary().
void PythonParser::descend() {
  if (!limits::kNesting.allows(depth_++ / 2)) fail(offset(), limits::kNesting.refusal());
}

Expression PythonParser::expression() {
  descend();
  Expression value = boolean(0);
  if (accept("if")) {
    const size_t start = value.offset;
    Expression condition = boolean(0);
    expect("else");
    value = combine(Kind::kCall, "torch.sym_ite",
                    {std::move(condition), std::move(value), expression()}, start);
  }
  --depth_;
  return value;
}

// Level 0 is `or`, level 1 `and`, and level 2 `not`.
Expression PythonParser::boolean(int level) {
  if (level == 2) {
    int negations = 0;
    while (accept("not")) ++negations;
    Expression value = comparison();
    while (negations-- > 0) value = call("torch.sym_not", std::move(value));
    return value;
  }
  Expression left = boolean(level + 1);
  while (accept(level == 0 ? "or" : "and")) {
    left = call(level == 0 ? "Or" : "And", std::move(left), boolean(level + 1));
  }
  return left;
}

// `a <= b < c` means `a <= b and b < c`.
Expression PythonParser::comparison() {
  Expression left = arithmetic(0);
  std::optional<Expression> chain;
  while (true) {
    const auto* infix = std::ranges::find_if(
        kComparisons, [&](const Infix& candidate) { return accept(candidate.token); });
    if (infix == std::end(kComparisons)) return chain ? std::move(*chain) : std::move(left);
    Expression right = arithmetic(0);
    Expression link = call(infix->callee, std::move(left), right);
    chain = chain ? call("And", std::move(*chain), std::move(link)) : std::move(link);
    left = std::move(right);
  }
}

Expression PythonParser::arithmetic(size_t level) {
  if (level == std::size(kLevels)) return unary();
  Expression left = arithmetic(level + 1);
  while (true) {
    const auto infix = std::ranges::find_if(
        kLevels[level], [&](const Infix& candidate) { return accept(candidate.token); });
    if (infix == kLevels[level].end()) return left;
    left = call(infix->callee, std::move(left), arithmetic(level + 1));
  }
}

Expression PythonParser::unary() {
  const size_t start = offset();
  descend();
  Expression value;
  if (accept("-9223372036854775808")) {
    value = literal(Size(std::numeric_limits<int64_t>::min()), start);
  } else if (accept("-")) {
    value = unary();
    if (const auto* integer = value.literal.get<Size>(); integer && integer->value() >= 0) {
      value = literal(-*integer, start);
    } else if (const auto* number = value.literal.get<double>()) {
      value = literal(-*number, start);
    } else {
      value = call("operator.neg", std::move(value));
    }
  } else if (accept("+")) {
    value = call("operator.pos", unary());
  } else if (accept("~")) {
    value = call("operator.invert", unary());
  } else {
    value = postfix();
    if (accept("**")) value = call("operator.pow", std::move(value), unary());
  }
  --depth_;
  return value;
}

Expression PythonParser::postfix() {
  Expression value = atom();
  const size_t start = value.offset;
  while (true) {
    if (next_is("(") && (value.kind == Kind::kName || value.calls("getattr"))) {
      open_bracket("(");
      std::vector<Expression> arguments = items(")");
      arguments.insert(arguments.begin(), value.parts.begin(), value.parts.end());
      const std::string callee = value.kind == Kind::kName ? value.text : "call_method";
      value = combine(Kind::kCall, callee, std::move(arguments), start);
    } else if (next_is("[")) {
      value = call(kGetItem, std::move(value), subscript());
    } else if (accept(".")) {
      value = call("getattr", std::move(value), literal(name(), start));
    } else {
      return value;
    }
  }
}

Expression PythonParser::subscript() {
  open_bracket("[");
  const size_t start = offset();
  std::vector<Expression> parts;
  bool is_tuple = false;
  do {
    parts.push_back(slice());
    if (!limits::kListItems.allows(parts.size())) fail(offset(), limits::kListItems.refusal());
    if (accept(",")) {
      is_tuple = true;
    } else if (!next_is("]")) {
      fail(offset(), "expected ']'");
    }
  } while (!close_bracket("]"));
  if (!is_tuple) return std::move(parts.front());
  Expression tuple = combine(Kind::kList, "", std::move(parts), start);
  tuple.is_tuple = true;
  return tuple;
}

Expression PythonParser::slice() {
  const size_t start = offset();
  if (accept("...")) return {.kind = Kind::kName, .text = "Ellipsis", .offset = start};
  std::vector<Expression> bounds;
  do {
    const bool is_open = next_is(":") || (!bounds.empty() && (next_is(",") || next_is("]")));
    bounds.push_back(is_open ? literal({}, start) : expression());
  } while (bounds.size() < 3 && accept(":"));
  if (bounds.size() == 1) return std::move(bounds.front());
  return combine(Kind::kCall, "slice", std::move(bounds), start);
}

Expression PythonParser::atom() {
  const size_t start = offset();
  const char c = peek();
  if (is_digit(c)) return number();
  if (c == '"' || c == '\'') return literal(string(), start);
  if (const size_t bracket = std::string_view("([{").find(c); bracket != std::string_view::npos) {
    open_bracket({&c, 1});
    bool had_comma = false;
    std::vector<Expression> parts = items(std::string_view(")]}").substr(bracket, 1), &had_comma);
    if (c == '(' && parts.size() == 1 && !had_comma) return std::move(parts.front());
    Expression list = combine(Kind::kList, "", std::move(parts), start);
    list.is_tuple = c == '(';
    return list;
  }
  if (!is_word_character(c)) {
    fail(start, start == text_.size() ? "the text ends too early" : "expected a value");
  }
  std::string word = name();
  const bool is_callee_or_keyword = next_is("(") || (next_is("=") && !next_is("=="));
  if (auto constant = named_constant(word); constant && !is_callee_or_keyword) {
    return literal(std::move(*constant), start);
  }
  return {.kind = Kind::kName, .text = std::move(word), .offset = start};
}

Expression PythonParser::number() {
  const size_t start = position_;
  const char* first = text_.data() + start;
  const char* last = text_.data() + text_.size();
  double real = 0;
  int64_t integer = 0;
  const auto as_real = std::from_chars(first, last, real);
  const auto as_integer = std::from_chars(first, last, integer);
  if (as_real.ec != std::errc()) fail(start, "the number is out of range");
  position_ += as_real.ptr - first;
  if (as_real.ptr != last && *as_real.ptr == 'j') {
    ++position_;
    return literal(ComplexNumber{0, real}, start);
  }
  if (as_integer.ec == std::errc() && as_integer.ptr == as_real.ptr) {
    return literal(Size(integer), start);
  }
  return literal(real, start);
}

std::vector<Expression> PythonParser::items(std::string_view closer, bool* had_comma) {
  std::vector<Expression> parts;
  while (!close_bracket(closer)) {
    Expression item = expression();
    if (closer == "}" && accept(":")) {
      item = expression();
    } else if (item.kind == Kind::kName && accept("=")) {
      std::string keyword = std::move(item.text);
      item = expression();
      item.keyword = std::move(keyword);
    }
    parts.push_back(std::move(item));
    if (!limits::kListItems.allows(parts.size())) fail(offset(), limits::kListItems.refusal());
    if (next_is(closer)) continue;
    if (!accept(",")) fail(offset(), fmt::format("expected ',' or '{}'", closer));
    if (had_comma) *had_comma = true;
  }
  return parts;
}

Expression parse_expression(std::string_view text) {
  PythonParser parser(text);
  Expression expression = parser.expression();
  if (parser.offset() != text.size()) parser.fail(parser.offset(), "expected the end");
  return expression;
}

std::optional<Object> named_constant(std::string_view name) {
  if (name == "None") return Object();
  if (name == "True" || name == "False") return Condition{name == "True" ? 1 : 0};
  const size_t dot = name.find('.');
  const std::string_view module = name.substr(0, dot == std::string_view::npos ? 0 : dot);
  const std::string_view member = name.substr(dot + 1);
  if (module.empty() || module == "math" || module == "torch") {
    if (member == "inf") return std::numeric_limits<double>::infinity();
    if (member == "nan") return std::numeric_limits<double>::quiet_NaN();
  }
  if (module != "torch") return std::nullopt;
  if (const auto dtype = parse_torch_dtype(member)) return *dtype;
  if (const auto part = parse_complex_part(member)) return ComplexType{*part};
  if (member == "strided" || member.ends_with("_format") || member.starts_with("channels_last")) {
    return std::string(member);
  }
  for (const std::string_view prefix : {"float8", "float4", "sparse_"}) {
    if (member.starts_with(prefix)) return Unusable{fmt::format("graphc has no {}", name)};
  }
  return std::nullopt;
}

}  // namespace graphc::fx
