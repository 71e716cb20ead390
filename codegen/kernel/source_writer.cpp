#include "codegen/kernel/source_writer.h"

#include <algorithm>

namespace graphc::kernel {

void SourceWriter::add_line(std::string_view line) {
  if (!line.starts_with('#')) text_.append(2 * static_cast<size_t>(depth_), ' ');
  text_ += line;
  text_ += '\n';
}

void SourceWriter::close(std::string_view after) {
  --depth_;
  line("}}{}", after);
}

void SourceWriter::list_comment(std::string_view label, const std::vector<std::string>& items) {
  constexpr size_t kLineLength = 100;
  // Work that every layer shares has a source node in each, and the text must not grow with depth.
  constexpr int kMostLines = 4;
  int lines = 1;
  std::string current = fmt::format("// {}", label);
  for (size_t which = 0; which < items.size(); ++which) {
    std::string item = items[which].substr(0, kLineLength - 8);
    // A line break, or a backslash before one, would end or extend the comment.
    std::replace_if(
        item.begin(), item.end(), [](char c) { return c < ' ' || c > '~' || c == '\\'; }, '_');
    if (which + 1 < items.size()) item += ',';
    if (current.size() + 1 + item.size() > kLineLength) {
      add_line(current);
      current = "//  ";
      if (++lines > kMostLines) {
        current += fmt::format(" and {} more", items.size() - which);
        break;
      }
    }
    current += ' ' + item;
  }
  add_line(current);
}

}  // namespace graphc::kernel
