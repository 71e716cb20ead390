#include "core/support/terminal.h"

#include <unistd.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>

#include "core/support/error.h"

namespace graphc {
namespace {

struct Character {
  std::string_view bytes;
  uint32_t code;
  bool is_valid = true;  // otherwise `code` is one byte that starts no UTF-8 character
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(lead);
  const Character single{text.substr(0, 1), lead, length == 0};
  if (length < 2 || length > 4 || length > text.size()) return single;
  uint32_t code = lead & (0x7fU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return single;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  if (code < kLeast[length - 2] || code > 0x10ffff || is_surrogate) return single;
  return {text.substr(0, length), code};
}

bool is_harmless(const Character& character) {
  const uint32_t code = character.code;
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return character.is_valid && !is_control && !reorders;
}

std::string as_bytes(const Character& character) {
  if (character.code <= 0xff) return fmt::format("\\x{:02x}", character.code);
  std::string text;
  for (const unsigned char byte : character.bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

std::string as_json(const Character& character) {
  return fmt::format("\\u{:04x}", character.is_valid ? character.code : 0xfffd);
}

std::string escape(std::string_view text, std::string_view kept,
                   std::string (*spell)(const Character&)) {
  std::string shown;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (is_harmless(character) || kept.find(text[0]) != kept.npos) {
      shown += character.bytes;
    } else {
      shown += spell(character);
    }
    text.remove_prefix(character.bytes.size());
  }
  return shown;
}

// Flushed, so that it comes before a later notice.
void write_out(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw EnvironmentError("cannot write to the standard output");
  }
}

}  // namespace

std::string printable(std::string_view text) {
  return escape(text, "", as_bytes);
}

std::string printable_lines(std::string_view text) {
  return escape(text, "\n\t", as_bytes);
}

void print_text(std::string_view text) {
  write_out(printable_lines(text));
}

void print_json(std::string_view json) {
  write_out(escape(json, "\n", as_json));
}

void print_exactly(std::string_view text) {
  isatty(STDOUT_FILENO) != 0 ? print_text(text) : write_out(text);
}

void notice(const std::string& message) {
  std::string text = "graphc: ";
  for (const char character : printable_lines(message)) {
    if (text.back() == '\n' && character != ' ') text += "  ";
    text += character;
  }
  std::fputs((text + "\n").c_str(), stderr);
}

}  // namespace graphc
