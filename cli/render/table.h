// Tables and figures for a terminal. Any text may come from a model, so all of it is escaped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/size/size.h"
#include "core/support/terminal.h"

namespace graphc::cli {

std::string format_count(int64_t count);                     // "12,345"
std::string count_of(int64_t count, std::string_view noun);  // "1 kernel", "2 kernels"
std::string format_bytes(Size bytes);                        // "1.5 MiB", or "64*n B"

// The last `width` bytes or so, since generated names differ at their ends.
std::string shorten(const std::string& name, size_t width);
// "a, b, c and 7 more", within about `width` columns.
std::string summarize(const std::vector<std::string>& names, size_t width);

class Table {
 public:
  static constexpr size_t kNoLimit = SIZE_MAX;

  // A heading that starts with '>' aligns its column right. Headings may all be empty.
  explicit Table(std::vector<std::string> headings);

  void add_row(std::vector<std::string> cells);
  // A labelled line under the last row. Empty text adds nothing.
  void add_detail(std::string label, std::string_view text);

  // A longer table loses rows from its middle, and says so.
  std::string render(size_t most_rows = kNoLimit) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::vector<std::pair<std::string, std::string>> details;
  };

  std::string render_row(const Row& row, const std::vector<size_t>& widths) const;

  Row headings_;
  std::vector<bool> aligns_right_;
  std::vector<Row> rows_;
};

}  // namespace graphc::cli
