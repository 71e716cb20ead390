#include "codegen/artifact/unified_diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <dtl/dtl.hpp>
#include <vector>

namespace graphc {
namespace {

constexpr size_t kContextLines = 3;

// A line of either text, and whether it is removed, added or common.
using Edit = std::pair<std::string_view, dtl::elemInfo>;

// Each keeps its line end, so a last line without one differs from the same line with one.
std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

std::vector<Edit> find_edits(std::string_view before, std::string_view after) {
  dtl::Diff<std::string_view> diff(split_lines(before), split_lines(after), /*deletesFirst=*/true);
  diff.compose();
  return diff.getSes().getSequence();
}

// Whether each edit is a change, or near one.
std::vector<bool> find_shown(const std::vector<Edit>& edits) {
  std::vector<bool> shown(edits.size());
  for (size_t at = 0; at < edits.size(); ++at) {
    if (edits[at].second.type == dtl::SES_COMMON) continue;
    const size_t end = std::min(at + kContextLines + 1, edits.size());
    for (size_t near = at - std::min(at, kContextLines); near < end; ++near) shown[near] = true;
  }
  return shown;
}

std::string range(int first, int end) {
  return fmt::format("{},{}", first == end ? first : first + 1, end - first);
}

}  // namespace

// dtl's own printer cannot mark a missing line end, and numbers an empty side from 1.
std::string unified_diff(const DiffSide& before, const DiffSide& after) {
  if (before.text == after.text) return "";
  const std::vector<Edit> edits = find_edits(before.text, after.text);
  const std::vector<bool> shown = find_shown(edits);
  std::string text = fmt::format("--- {}\n+++ {}\n", before.label, after.label);
  int old_line = 0;
  int new_line = 0;
  for (size_t at = 0; at < edits.size();) {
    const int old_first = old_line;
    const int new_first = new_line;
    std::string hunk;
    for (const bool is_hunk = shown[at]; at < edits.size() && shown[at] == is_hunk; ++at) {
      const auto& [line, edit] = edits[at];
      old_line += edit.type != dtl::SES_ADD ? 1 : 0;
      new_line += edit.type != dtl::SES_DELETE ? 1 : 0;
      if (!is_hunk) continue;
      hunk += edit.type == dtl::SES_COMMON ? ' ' : edit.type == dtl::SES_ADD ? '+' : '-';
      hunk += line;
      if (!line.ends_with('\n')) hunk += "\n\\ No newline at end of file\n";
    }
    if (hunk.empty()) continue;
    text += fmt::format("@@ -{} +{} @@\n{}", range(old_first, old_line), range(new_first, new_line),
                        hunk);
  }
  return text;
}

}  // namespace graphc
