#include "ir/import/fx/text/dump_text.h"

#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdint>

#include "core/support/error.h"

namespace graphc::fx {
namespace {

// A log with both shows each graph twice, and the first form counts.
constexpr std::string_view kGraphTags[] = {"] [__aot_graphs]", "] [__graph_code]"};

// PowerShell redirects output as UTF-16, with a mark that gives the byte order.
std::string from_utf16(std::string_view raw) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw EnvironmentError("this system's iconv cannot read UTF-16; save the file as UTF-8");
  }
  std::string text(raw.size() / 2 * 3, '\0');
  char* from = const_cast<char*>(raw.data());
  char* to = text.data();
  size_t unread = raw.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  // A log that was cut inside its last character is still of use.
  const bool is_damaged = unread > 0 && errno != EINVAL;
  iconv_close(converter);
  if (is_damaged) {
    throw InputError("byte {} is not valid UTF-16; save the file again, as UTF-8",
                     raw.size() - unread);
  }
  text.resize(text.size() - room);
  return text;
}

std::string without_decoration(std::string_view raw) {
  std::string text;
  text.reserve(raw.size());
  for (size_t i = 0; i < raw.size(); ++i) {
    const std::string_view rest = raw.substr(i);
    if (rest.starts_with("\x1b[")) {
      for (i += 2; i < raw.size() && !std::isalpha(static_cast<unsigned char>(raw[i]));) ++i;
    } else if (rest.starts_with("\xef\xbb\xbf")) {  // a byte-order mark
      i += 2;
    } else if (rest.starts_with("\xc2\xa0")) {  // the no-break space of web pages
      text += ' ';
      ++i;
    } else if (!rest.starts_with("\r\n")) {
      text += raw[i] == '\r' ? '\n' : raw[i];
    }
  }
  return text;
}

// The end of a prefix such as "I0102 03:04:05.678000 7 file.py:9] [0/0] [__aot_graphs] ".
size_t log_prefix_width(std::string_view line) {
  const size_t tag = line.find("] [__");
  const size_t end = tag == npos ? npos : line.find(']', tag + 1);
  if (end == npos || line.substr(0, tag).find('#') != npos) return 0;
  return std::min(end + 2, line.size());
}

std::string compile_id_in(std::string_view prefix) {
  const size_t close = prefix.find("] [__");
  const size_t open = prefix.rfind('[', close);
  if (open == npos) return "";
  const std::string_view id = prefix.substr(open + 1, close - open - 1);
  return id.find_first_not_of("0123456789/_!") == npos ? std::string(id) : "";
}

}  // namespace

DumpText::DumpText(std::string_view raw) {
  const bool is_utf16 = raw.starts_with("\xff\xfe") || raw.starts_with("\xfe\xff");
  const std::string plain =
      is_utf16 ? without_decoration(from_utf16(raw)) : without_decoration(raw);
  const auto* tag = std::ranges::find_if(
      kGraphTags, [&](std::string_view each) { return plain.find(each) != npos; });
  for (size_t start = 0; start <= plain.size();) {
    const size_t end = std::min(plain.find('\n', start), plain.size());
    std::string_view content = std::string_view(plain).substr(start, end - start);
    const std::string_view prefix = content.substr(0, log_prefix_width(content));
    content.remove_prefix(prefix.size());
    if (tag != std::end(kGraphTags) && prefix.find(*tag) == npos) content = "";
    lines_.push_back({text_.size(), content.size(), prefix.size(), compile_id_in(prefix)});
    text_.append(content).append("\n");
    start = end + 1;
  }
}

std::string_view DumpText::line(size_t index) const {
  return std::string_view(text_).substr(lines_[index].offset, lines_[index].length);
}

size_t DumpText::line_at(size_t offset) const {
  return std::ranges::upper_bound(lines_, offset, {}, &Line::offset) - lines_.begin() - 1;
}

std::string DumpText::locate(size_t offset) const {
  const size_t index = line_at(offset);
  const Line& found = lines_[index];
  return fmt::format("line {}, column {}", index + 1, offset - found.offset + found.dropped + 1);
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace graphc::fx
