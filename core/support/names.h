// Names that are safe in generated code and in file names, made from any text.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace graphc {

// Lower-case letters, digits and single underscores, starting with a letter: "LayerNorm:0" gives
// "layer_norm_0". Text with no letter in it gives `fallback`.
std::string snake_case(std::string_view text, std::string_view fallback);

// Hands out each name once, adding _2, _3, ... to a name that is taken.
class UniqueNames {
 public:
  std::string claim(const std::string& wanted);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> suffixes_;
};

}  // namespace graphc
