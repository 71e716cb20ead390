#include "core/support/json_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/support/limits.h"

namespace graphc {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string as_utf8(std::string_view text) {
  return nlohmann::json::parse(json_string(text)).get<std::string>();
}

size_t end_of_json_string(std::string_view text, size_t quote) {
  size_t end = quote + 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

void check_json_limits(std::string_view text) {
  int64_t depth = 0;
  int64_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    switch (text[i]) {
      case '"': i = end_of_json_string(text, i) - 1; break;
      case '[':
      case '{': limits::kJsonNesting.check(++depth); [[fallthrough]];
      case ',': limits::kJsonValues.check(++values); break;
      case ']':
      case '}': --depth; break;
      default: break;
    }
  }
}

}  // namespace graphc
