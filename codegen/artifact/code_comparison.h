// Tells whether two generated sources are the same code, whatever the model calls its parts.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace graphc {

// The first lines that differ, apart from comments and from the names of kernels' inputs and of the
// values loaded from them. A source that has ended gives an empty line.
std::optional<std::pair<std::string, std::string>> first_difference_in_code(std::string_view a,
                                                                            std::string_view b);

}  // namespace graphc
