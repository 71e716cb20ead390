// The differences between two texts, in the form that `diff -u` prints and `patch` applies.
#pragma once

#include <string>
#include <string_view>

namespace graphc {

struct DiffSide {
  std::string label;  // a path, or "/dev/null" for a file that does not exist
  std::string_view text;
};

// Empty if the texts are equal.
std::string unified_diff(const DiffSide& before, const DiffSide& after);

}  // namespace graphc
