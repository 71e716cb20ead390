// nlohmann-json takes seconds to compile, so only the *_json.cpp files include this.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace graphc::cli {

using Json = nlohmann::ordered_json;

inline constexpr int kOneLine = -1;

// Bytes of a name that are not UTF-8 become U+FFFD.
inline std::string text_of(const Json& document, int indent = 2, bool only_ascii = false) {
  return document.dump(indent, ' ', only_ascii, Json::error_handler_t::replace) + "\n";
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <typename Items, typename Describe>
Json list_of(const Items& items, const Describe& describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace graphc::cli
