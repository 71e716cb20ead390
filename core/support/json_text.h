// JSON as text, for where a tree would cost too much compile time or memory.
#pragma once

#include <string>
#include <string_view>

namespace graphc {

// `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

// `text` as it reads back from JSON.
std::string as_utf8(std::string_view text);

// The position after the string that opens at `quote`, or the text's end.
size_t end_of_json_string(std::string_view text, size_t quote);

// Throws InputError if the text nests too deeply or has too many values. It need not be valid.
void check_json_limits(std::string_view text);

}  // namespace graphc
