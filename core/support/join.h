// Texts in a row, with a separator between them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace graphc {

inline std::string join(const std::vector<std::string>& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

}  // namespace graphc
