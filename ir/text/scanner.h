// The words of the IR's text form: how the printer spells them, and how the parser reads them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace graphc {

// A string literal, with quotes, backslashes and control characters escaped.
std::string quote(std::string_view text);
// The name itself if it is a word that does not start with a digit, or else a string literal.
std::string spell_name(std::string_view name);
// i0, i1 and so on, which no symbol may be called.
bool is_coordinate_name(std::string_view name);

// Blanks, line ends and # comments separate words. Failures throw InputError.
class TextScanner {
 public:
  explicit TextScanner(std::string_view text) : text_(text), rest_(text) {}

  bool at_end();
  // A token is punctuation or a keyword. A keyword does not match the start of a longer word.
  bool next_is(std::string_view token);
  bool accept(std::string_view token);
  void expect(std::string_view token);

  std::string_view word(std::string_view what);  // letters, digits, '_' and '.'
  std::string string();
  std::string name();  // a word or a string
  int64_t integer();
  int small_integer();
  std::string_view number();      // such as "-1.5e+20", "inf" or "true"
  std::string_view expression();  // up to a ',' or ']' that is outside parentheses

  [[noreturn]] void fail(std::string_view expected);
  // Of the token that was looked at last, such as "line 3, column 7".
  std::string location() const;

 private:
  void skip_blanks();
  std::string_view take(size_t count);

  std::string_view text_;
  std::string_view rest_;
  size_t token_start_ = 0;
};

}  // namespace graphc
