#include "codegen/artifact/code_comparison.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <sstream>
#include <vector>

namespace graphc {
namespace {

constexpr std::string_view kInputPrefix = "in_";

struct Line {
  std::string text;
  std::string meaning;  // without the names that come from the model
};

// Words, and each other character by itself.
std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const auto end = std::ranges::find_if(
        text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    tokens.push_back(text.substr(0, std::max<size_t>(end - text.begin(), 1)));
    text.remove_prefix(tokens.back().size());
  }
  return tokens;
}

// The input `in_bias` is loaded into values such as `bias_3`.
std::vector<Line> lines_of(std::string_view source) {
  std::set<std::string_view> inputs;
  for (const std::string_view token : tokens_of(source)) {
    if (token.starts_with(kInputPrefix)) inputs.insert(token.substr(kInputPrefix.size()));
  }
  // A value's number is its position in its function, which is enough to tell it by.
  const auto without_input_name = [&](std::string_view token) {
    const size_t last = token.find_last_not_of("0123456789");
    const bool is_numbered = last != token.npos && last + 1 < token.size() && token[last] == '_';
    return is_numbered && inputs.contains(token.substr(0, last)) ? token.substr(last) : token;
  };

  std::vector<Line> lines;
  std::map<std::string, size_t> numbers;  // of inputs, in the order of their declarations
  std::istringstream stream{std::string(source)};
  for (std::string text; std::getline(stream, text);) {
    if (text == "}") numbers.clear();  // the end of a kernel
    text.erase(0, text.find_first_not_of(' '));
    if (text.empty() || text.starts_with("//")) continue;
    Line& line = lines.emplace_back(Line{text});
    for (const std::string_view token : tokens_of(text)) {
      if (token.starts_with(kInputPrefix)) {
        line.meaning += '@' + std::to_string(numbers.emplace(token, numbers.size()).first->second);
      } else {
        line.meaning += without_input_name(token);
      }
    }
  }
  return lines;
}

}  // namespace

std::optional<std::pair<std::string, std::string>> first_difference_in_code(std::string_view a,
                                                                            std::string_view b) {
  const std::vector<Line> first = lines_of(a);
  const std::vector<Line> second = lines_of(b);
  const auto [x, y] = std::ranges::mismatch(first, second, {}, &Line::meaning, &Line::meaning);
  if (x == first.end() && y == second.end()) return std::nullopt;
  return std::pair(x != first.end() ? x->text : "", y != second.end() ? y->text : "");
}

}  // namespace graphc
