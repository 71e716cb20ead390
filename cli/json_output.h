// The pieces from which `inspect` puts its JSON together.
#pragma once

#include <string>
#include <vector>

#include "core/json_text.h"
#include "core/size.h"

namespace graphc::cli {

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

template <typename Item>
std::string json(const std::vector<Item>& items) {
  std::string text = "[";
  for (const Item& item : items) text += (text.size() > 1 ? ", " : "") + json(item);
  return text + "]";
}

template <typename Item, typename Fields>
std::string objects(const std::vector<Item>& items, const Fields& fields) {
  std::string text = "[";
  for (const Item& item : items)
    text += (text.size() > 1 ? ",\n    {" : "\n    {") + fields(item) + "}";
  return text + (items.empty() ? "]" : "\n  ]");
}

}  // namespace graphc::cli
