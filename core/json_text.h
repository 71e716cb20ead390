// Writing JSON by hand, where a JSON library would cost more compile time than it saves.
#pragma once

#include <string>
#include <string_view>

namespace graphc {

// `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace graphc
