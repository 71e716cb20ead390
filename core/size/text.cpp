// Sizes as text, in Python's notation.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <unordered_set>

#include "core/size/conditions.h"
#include "core/size/terms.h"
#include "core/support/error.h"
#include "core/support/limits.h"

namespace graphc {
namespace {

AtomText print_python_atom(const SizeAtom& atom) {
  const auto operand = [](Size size) { return print_operand(size, print_python_atom, "*"); };
  switch (atom.kind) {
    case AtomKind::kSymbol: return {atom.name};
    case AtomKind::kFloorDiv: return {operand(atom.a) + "//" + operand(atom.b), false};
    case AtomKind::kMod: return {operand(atom.a) + "%" + operand(atom.b), false};
    default:
      return {fmt::format("{}({}, {})", atom.kind == AtomKind::kMin ? "min" : "max",
                          arithmetic_text(atom.a), arithmetic_text(atom.b))};
  }
}

// Without its sign.
std::string print_term(const SizeTerm& term, bool leads_negated, const AtomPrinter& print_atom,
                       std::string_view times) {
  std::string text = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
  if (text == "1" && !term.factors.empty()) text.clear();
  const bool alone = text.empty() && term.factors.size() == 1 && !leads_negated;
  for (const SizeAtom* factor : term.factors) {
    const AtomText atom = print_atom(*factor);
    if (!text.empty()) text += times;
    text += atom.bare || alone ? atom.text : "(" + atom.text + ")";
  }
  return text;
}

class Parser {
 public:
  Parser(std::string_view text, const std::function<Size(std::string_view)>& resolve)
      : text_(text), rest_(text), resolve_(resolve) {}

  Size parse() {
    const Size size = choice();
    skip_blanks();
    if (!rest_.empty()) fail("an operator");
    return size;
  }

 private:
  Size choice() {
    const Size size = disjunction();
    if (!accept_word("if")) return size;
    const Size condition = truth(disjunction());
    if (!accept_word("else")) fail("'else'");
    limits::kSizeNesting.check(depth_++ / 3);
    const Size otherwise = choice();
    --depth_;
    return select(condition, size, otherwise);
  }

  Size disjunction() {
    Size size = conjunction();
    while (accept_word("or")) {
      const Size neither = (1 - truth(size)) * (1 - truth(conjunction()));
      size = *conditions_.insert(1 - neither).first;
    }
    return size;
  }

  Size conjunction() {
    Size size = comparison();
    while (accept_word("and")) size = *conditions_.insert(truth(size) * truth(comparison())).first;
    return size;
  }

  // They may be chained, as in 1 < n <= 8.
  Size comparison() {
    Size left = sum();
    std::optional<Size> holds;
    while (true) {
      Size right;
      Size link;
      if (accept("<=")) {
        link = is_less_equal(left, right = sum());
      } else if (accept(">=")) {
        link = is_less_equal(right = sum(), left);
      } else if (accept("<")) {
        link = is_less(left, right = sum());
      } else if (accept(">")) {
        link = is_less(right = sum(), left);
      } else if (accept("==")) {
        link = is_equal(left, right = sum());
      } else if (accept("!=")) {
        link = 1 - is_equal(left, right = sum());
      } else {
        return holds ? *conditions_.insert(*holds).first : left;
      }
      holds = holds.value_or(1) * link;
      left = right;
    }
  }

  Size truth(Size size) const { return conditions_.contains(size) ? size : 1 - is_equal(size, 0); }

  Size sum() {
    SizeSum size(term());
    while (true) {
      if (accept("+")) {
        size += term();
      } else if (accept("-")) {
        size += -term();
      } else {
        return size.total();
      }
    }
  }

  Size term() {
    Size size = factor();
    while (true) {
      if (accept("*")) {
        size *= factor();
      } else if (accept("//")) {
        size = floor_div(size, factor());
      } else if (accept("%")) {
        size = mod(size, factor());
      } else {
        return size;
      }
    }
  }

  Size factor() {
    // One level of a size prints as up to three here, as in -((a + b)//2).
    limits::kSizeNesting.check(depth_++ / 3);
    const Size size = primary();
    --depth_;
    return size;
  }

  Size primary() {
    skip_blanks();
    int64_t number = 0;
    const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (parsed.ec == std::errc()) {
      rest_.remove_prefix(parsed.ptr - rest_.data());
      return number;
    }
    if (parsed.ec == std::errc::result_out_of_range) fail("a number that fits in 64 bits");
    if (accept("-")) return -factor();
    if (accept("(")) return closed_by(")");
    const std::string_view name = identifier();
    if ((name == "min" || name == "max") && accept("(")) {
      const Size a = closed_by(",");
      const Size b = closed_by(")");
      return name == "min" ? min(a, b) : max(a, b);
    }
    return resolve_(name);
  }

  Size closed_by(std::string_view end) {
    const Size size = choice();
    if (!accept(end)) fail(fmt::format("'{}'", end));
    return size;
  }

  std::string_view next_word() const {
    const auto* end = std::find_if(rest_.begin(), rest_.end(),
                                   [](unsigned char c) { return !std::isalnum(c) && c != '_'; });
    return rest_.substr(0, end - rest_.begin());
  }

  bool accept_word(std::string_view word) {
    skip_blanks();
    return next_word() == word && accept(word);
  }

  std::string_view identifier() {
    const std::string_view name = next_word();
    if (name.empty()) fail("a number or a name");
    rest_.remove_prefix(name.size());
    return name;
  }

  void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool accept(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw InputError("expected {} at character {} of the size '{}'", expected,
                     text_.size() - rest_.size() + 1, text_);
  }

  std::string_view text_;
  std::string_view rest_;
  const std::function<Size(std::string_view)>& resolve_;
  std::unordered_set<Size> conditions_;  // known to be 0 or 1, which their ranges may not show
  int depth_ = 0;
};

std::string print_shape(std::span<const Size> shape, std::string (*print)(Size)) {
  std::string text = "[";
  for (const Size size : shape) text += (text.size() > 1 ? ", " : "") + print(size);
  return text + "]";
}

}  // namespace

std::string print_size(Size size, const AtomPrinter& print_atom, std::string_view times) {
  if (size.is_constant()) return std::to_string(size.value());
  std::vector<SizeTerm> terms = all_terms(size);
  std::stable_partition(terms.begin(), terms.end(),
                        [](const SizeTerm& term) { return term.coefficient > 0; });
  std::string text;
  for (const SizeTerm& term : terms) {
    const bool negative = term.coefficient < 0;
    const bool leads = text.empty();
    text += leads ? (negative ? "-" : "") : (negative ? " - " : " + ");
    text += print_term(term, leads && negative, print_atom, times);
  }
  return text;
}

std::string print_operand(Size size, const AtomPrinter& print_atom, std::string_view times) {
  if (const SizeAtom* atom = as_atom(size)) {
    const AtomText printed = print_atom(*atom);
    return printed.bare ? printed.text : "(" + printed.text + ")";
  }
  const std::string text = print_size(size, print_atom, times);
  return size.is_constant() && size.value() >= 0 ? text : "(" + text + ")";
}

std::string arithmetic_text(Size size) {
  return print_size(size, print_python_atom, "*");
}

std::string arithmetic_text(std::span<const Size> shape) {
  return print_shape(shape, arithmetic_text);
}

std::string to_string(std::span<const Size> shape) {
  return print_shape(shape, [](Size size) { return size.to_string(); });
}

Size parse_size(std::string_view text, const std::function<Size(std::string_view)>& resolve) {
  return Parser(text, resolve).parse();
}

}  // namespace graphc
