#include "core/support/names.h"

namespace graphc {

std::string snake_case(std::string_view text, std::string_view fallback) {
  constexpr size_t kLongest = 48;
  std::string name;
  bool after_lower = false;
  bool after_gap = false;
  for (const char c : text) {
    const bool upper = c >= 'A' && c <= 'Z';
    const bool lower = c >= 'a' && c <= 'z';
    const bool kept = upper || lower || (c >= '0' && c <= '9' && !name.empty());
    if (kept && name.size() < kLongest) {
      if (!name.empty() && (after_gap || (upper && after_lower))) name += '_';
      name += upper ? static_cast<char>(c - 'A' + 'a') : c;
    }
    after_lower = lower;
    after_gap = !kept;
  }
  return name.empty() ? std::string(fallback) : name;
}

std::string UniqueNames::claim(const std::string& wanted) {
  if (taken_.insert(wanted).second) return wanted;
  int& suffix = suffixes_.try_emplace(wanted, 1).first->second;
  while (true) {
    std::string name = wanted + "_" + std::to_string(++suffix);
    if (taken_.insert(name).second) return name;
  }
}

}  // namespace graphc
