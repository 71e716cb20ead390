// Everything that the compiler prints. It may quote names from a model, which must not be able to
// steer the terminal.
#pragma once

#include <string>
#include <string_view>

namespace graphc {

// For one line. Control characters, those that reorder text, and bytes that are not UTF-8 become
// \xNN.
std::string printable(std::string_view text);
// The same, but line breaks and tabs stay.
std::string printable_lines(std::string_view text);

// To stdout. Line breaks and tabs stay.
void print_text(std::string_view text);
// To stdout, with JSON's own escapes, so that a reader gets the same strings.
void print_json(std::string_view json);
// To stdout, for text that a program must get byte for byte. Only a terminal gets it escaped.
void print_exactly(std::string_view text);

// "graphc: <message>" to stderr. Further lines are indented, so none can pass for another message.
void notice(const std::string& message);

}  // namespace graphc
