// Undoes what logging, saving and pasting do to a text dump, and remembers where each line was.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace graphc::fx {

inline constexpr size_t npos = std::string_view::npos;

class DumpText {
 public:
  struct Line {
    size_t offset = 0;
    size_t length = 0;
    size_t dropped = 0;      // the width of the log prefix
    std::string compile_id;  // from the log prefix, such as "0/1"
  };

  // Takes UTF-8 or UTF-16, any line ends, colour codes and TORCH_LOGS prefixes. In a log, the
  // lines of other records become blank.
  explicit DumpText(std::string_view raw);

  const std::string& text() const { return text_; }
  const std::vector<Line>& lines() const { return lines_; }
  std::string_view line(size_t index) const;
  size_t line_at(size_t offset) const;
  // "line 3, column 14", as an editor counts in the original.
  std::string locate(size_t offset) const;

 private:
  std::string text_;
  std::vector<Line> lines_;
};

std::string_view trim(std::string_view text);

}  // namespace graphc::fx
