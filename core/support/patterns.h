// Patterns for the names of a model's nodes and operators, as options take them.
#pragma once

#include <string>
#include <string_view>

namespace graphc {

bool is_pattern(std::string_view text);
// `*` stands for any text, and `?` for any one byte. All else, brackets included, is itself.
bool matches_pattern(const std::string& pattern, const std::string& name);

// The pattern for the names that differ from this one in their numbers alone, and a few more.
std::string with_any_numbers(std::string_view name);

}  // namespace graphc
