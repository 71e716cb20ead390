#include "ir/text/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "core/support/error.h"

namespace graphc {
namespace {

bool is_word_character(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '.';
}

template <typename Predicate>
size_t count_leading(std::string_view text, const Predicate& predicate) {
  return std::find_if_not(text.begin(), text.end(), predicate) - text.begin();
}

}  // namespace

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') quoted += '\\';
    if (byte < 0x20 || byte == 0x7f) {
      quoted += fmt::format("\\x{:02x}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string spell_name(std::string_view name) {
  const bool plain = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                     count_leading(name, is_word_character) == name.size();
  return plain ? std::string(name) : quote(name);
}

bool is_coordinate_name(std::string_view name) {
  return name.size() > 1 && name[0] == 'i' &&
         name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

void TextScanner::skip_blanks() {
  while (true) {
    take(rest_.find_first_not_of(" \t\r\n"));
    if (!rest_.starts_with('#')) break;
    take(rest_.find('\n'));
  }
  token_start_ = text_.size() - rest_.size();
}

std::string_view TextScanner::take(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(taken.size());
  return taken;
}

bool TextScanner::at_end() {
  skip_blanks();
  return rest_.empty();
}

bool TextScanner::next_is(std::string_view token) {
  skip_blanks();
  if (!rest_.starts_with(token)) return false;
  const bool keyword = std::isalpha(static_cast<unsigned char>(token.back())) != 0;
  return !keyword || rest_.size() == token.size() || !is_word_character(rest_[token.size()]);
}

bool TextScanner::accept(std::string_view token) {
  if (!next_is(token)) return false;
  take(token.size());
  return true;
}

void TextScanner::expect(std::string_view token) {
  if (!accept(token)) fail(fmt::format("'{}'", token));
}

std::string_view TextScanner::word(std::string_view what) {
  skip_blanks();
  const size_t length = count_leading(rest_, is_word_character);
  if (length == 0) fail(what);
  return take(length);
}

std::string TextScanner::string() {
  expect("\"");
  std::string text;
  while (true) {
    text += take(rest_.find_first_of("\"\\\n"));
    const std::string_view stop = take(1);
    if (stop == "\"") return text;
    if (stop != "\\") throw InputError("this string is not closed");
    const std::string_view escaped = take(1);
    if (escaped == "\"" || escaped == "\\") {
      text += escaped;
      continue;
    }
    const std::string_view digits = take(2);
    const char* end = digits.data() + digits.size();
    unsigned char byte = 0;
    if (escaped != "x" || std::from_chars(digits.data(), end, byte, 16).ptr != end) {
      throw InputError(R"(a string's escapes are \", \\ and \xNN)");
    }
    text += static_cast<char>(byte);
  }
}

std::string TextScanner::name() {
  return next_is("\"") ? string() : std::string(word("a name"));
}

int64_t TextScanner::integer() {
  skip_blanks();
  int64_t value = 0;
  const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
  if (parsed.ec != std::errc()) fail("an integer");
  take(parsed.ptr - rest_.data());
  return value;
}

int TextScanner::small_integer() {
  const int64_t value = integer();
  if (!std::in_range<int>(value)) throw InputError("{} is too large here", value);
  return static_cast<int>(value);
}

std::string_view TextScanner::number() {
  skip_blanks();
  const size_t length =
      count_leading(rest_, [](char c) { return is_word_character(c) || c == '-' || c == '+'; });
  if (length == 0) fail("a number");
  return take(length);
}

std::string_view TextScanner::expression() {
  skip_blanks();
  int depth = 0;
  return take(count_leading(rest_, [&](char c) {
    depth += (c == '(' ? 1 : 0) - (c == ')' ? 1 : 0);
    return c != ']' && c != '\n' && (c != ',' || depth > 0);
  }));
}

void TextScanner::fail(std::string_view expected) {
  constexpr size_t kShown = 20;
  if (at_end()) throw InputError("expected {}, but the text ends", expected);
  const size_t length = std::min(rest_.find_first_of(" \n"), kShown);
  throw InputError("expected {}, but found {}", expected, quote(rest_.substr(0, length)));
}

std::string TextScanner::location() const {
  const std::string_view before = text_.substr(0, token_start_);
  const size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0
  return fmt::format("line {}, column {}", std::count(before.begin(), before.end(), '\n') + 1,
                     token_start_ - line_start + 1);
}

}  // namespace graphc
