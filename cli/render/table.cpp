#include "cli/render/table.h"

#include <algorithm>
#include <array>

#include "core/support/error.h"

namespace graphc::cli {
namespace {

constexpr std::string_view kGap = "  ";
constexpr size_t kLabelWidth = 9;
// A longer cell sticks out, and does not widen every row.
constexpr size_t kWidestColumn = 120;

bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

size_t columns(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), continues_character);
}

}  // namespace

std::string format_count(int64_t count) {
  std::string text = std::to_string(count);
  for (int at = static_cast<int>(text.size()) - 3; at > (count < 0 ? 1 : 0); at -= 3) {
    text.insert(at, ",");
  }
  return text;
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_bytes(Size bytes) {
  if (!bytes.is_constant() || bytes.value() < 1024) return bytes.to_string() + " B";
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes.value()) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string shorten(const std::string& name, size_t width) {
  if (name.size() <= width) return name;
  size_t start = name.size() - width;
  while (start < name.size() && continues_character(name[start])) ++start;
  return "..." + name.substr(start);
}

std::string summarize(const std::vector<std::string>& names, size_t width) {
  std::string text;
  for (size_t shown = 0; shown < names.size(); ++shown) {
    if (shown > 0 && text.size() + names[shown].size() > width) {
      return fmt::format("{} and {} more", text, format_count(names.size() - shown));
    }
    text += (shown > 0 ? ", " : "") + shorten(names[shown], width);
  }
  return text;
}

Table::Table(std::vector<std::string> headings) : headings_{std::move(headings)} {
  for (std::string& heading : headings_.cells) {
    aligns_right_.push_back(heading.starts_with('>'));
    if (aligns_right_.back()) heading.erase(0, 1);
  }
}

void Table::add_row(std::vector<std::string> cells) {
  GRAPHC_CHECK(cells.size() == aligns_right_.size(), "a row has {} cells", cells.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back({std::move(cells)});
}

void Table::add_detail(std::string label, std::string_view text) {
  if (!text.empty()) rows_.back().details.emplace_back(std::move(label), printable(text));
}

std::string Table::render_row(const Row& row, const std::vector<size_t>& widths) const {
  std::string text;
  for (size_t column = 0; column < widths.size(); ++column) {
    if (widths[column] == 0) continue;
    const std::string& cell = row.cells[column];
    const std::string padding(widths[column] - std::min(widths[column], columns(cell)), ' ');
    text += kGap;
    text += aligns_right_[column] ? padding + cell : cell + padding;
  }
  text.erase(text.find_last_not_of(' ') + 1);
  if (!text.empty()) text += '\n';
  for (const auto& [label, detail] : row.details) {
    text += fmt::format("{0}{0}{0}{0}{1:<{2}}{3}\n", kGap, label, kLabelWidth, detail);
  }
  return text;
}

std::string Table::render(size_t most_rows) const {
  // A line about one hidden row would save nothing.
  const size_t hidden = rows_.size() > most_rows + 1 ? rows_.size() - most_rows : 0;
  const size_t gap = (rows_.size() - hidden) * 3 / 4;
  std::vector<const Row*> shown = {&headings_};
  for (size_t row = 0; row < rows_.size(); ++row) {
    if (row < gap || row >= gap + hidden) shown.push_back(&rows_[row]);
  }
  std::vector<size_t> widths(aligns_right_.size());
  for (const Row* row : shown) {
    for (size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::clamp(columns(row->cells[column]), widths[column], kWidestColumn);
    }
  }
  std::string text;
  for (size_t line = 0; line < shown.size(); ++line) {
    text += render_row(*shown[line], widths);
    if (line == gap && hidden > 0) {
      text += fmt::format("{}... {} more (--all shows them)\n", kGap, format_count(hidden));
    }
  }
  return text;
}

}  // namespace graphc::cli
