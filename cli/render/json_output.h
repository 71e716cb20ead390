// The pieces from which the commands put their JSON together.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "core/size/size.h"
#include "core/support/join.h"
#include "core/support/json_text.h"

namespace graphc::cli {

using Texts = std::vector<std::string>;

inline std::string json(const std::string& text) {
  return json_string(text);
}

inline std::string json(int number) {
  return std::to_string(number);
}

// A number, or the expression as a string.
inline std::string json(Size size) {
  return size.is_constant() ? size.to_string() : json_string(size.to_string());
}

inline std::string number_if(bool known, int64_t number) {
  return known ? std::to_string(number) : "null";
}

inline std::string json_number(std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return "null";
  const std::string text = fmt::format("{}", *value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// On one line.
template <typename Item>
std::string json(const std::vector<Item>& items) {
  Texts texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back(json(item));
  return "[" + join(texts) + "]";
}

// With a line for each item, as a member of a JsonObject.
inline std::string json_list(const Texts& items) {
  return items.empty() ? "[]" : "[\n    " + join(items, ",\n    ") + "\n  ]";
}

template <typename Item, typename Fields>
std::string objects(const std::vector<Item>& items, const Fields& fields) {
  Texts texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back("{" + fields(item) + "}");
  return json_list(texts);
}

// A whole document, with a line for each member.
class JsonObject {
 public:
  template <typename Value>
  void add(std::string_view key, const Value& value) {
    members_.push_back(fmt::format("\n  \"{}\": {}", key, value));
  }
  std::string text() const { return "{" + join(members_, ",") + "\n}\n"; }

 private:
  Texts members_;
};

}  // namespace graphc::cli
