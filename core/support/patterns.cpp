#include "core/support/patterns.h"

#include <fnmatch.h>

namespace graphc {

bool is_pattern(std::string_view text) {
  return text.find_first_of("*?") != std::string_view::npos;
}

bool matches_pattern(const std::string& pattern, const std::string& name) {
  if (!is_pattern(pattern)) return pattern == name;
  std::string escaped;
  for (const char character : pattern) {
    if (character == '[' || character == '\\') escaped += '\\';
    escaped += character;
  }
  return fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

std::string with_any_numbers(std::string_view name) {
  std::string pattern;
  for (const char character : name) {
    if (character < '0' || character > '9') {
      pattern += character;
    } else if (!pattern.ends_with('*')) {
      pattern += '*';
    }
  }
  return pattern;
}

}  // namespace graphc
