#include "codegen/artifact/unified_diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

namespace graphc {
namespace {

constexpr int kContextLines = 3;
// The search's memory grows with the square of this. Past it, the diff is right but not the least.
constexpr int kMostEdits = 3000;

using Lines = std::span<const std::string_view>;

// Lines [before, before + removed) become lines [after, after + added).
struct Change {
  int before = 0;
  int after = 0;
  int removed = 0;
  int added = 0;
};

// Each keeps its line end, so a last line without one differs from the same line with one.
std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

// Myers's greedy search. Entry i of round d is how many old lines a path can pass with i removals
// and d - i additions.
using Rounds = std::vector<std::vector<int>>;

bool ends_with_addition(const std::vector<int>& previous, int removals) {
  return removals == 0 ||
         (removals < std::ssize(previous) && previous[removals - 1] < previous[removals]);
}

std::vector<Change> trace_back(const Rounds& rounds) {
  std::vector<Change> changes;
  int removals = static_cast<int>(rounds.back().size()) - 1;
  for (int edits = static_cast<int>(rounds.size()) - 2; edits >= 0; --edits) {
    const int added = ends_with_addition(rounds[edits], removals) ? 1 : 0;
    removals -= 1 - added;
    const int before = rounds[edits][removals];
    Change change{before, before + edits - 2 * removals, 1 - added, added};
    if (!changes.empty() && changes.back().before == change.before + change.removed) {
      change.removed += changes.back().removed;
      change.added += changes.back().added;
      changes.pop_back();
    }
    changes.push_back(change);
  }
  std::reverse(changes.begin(), changes.end());
  return changes;
}

std::vector<Change> find_changes(Lines before, Lines after) {
  while (!before.empty() && !after.empty() && before.back() == after.back()) {
    before = before.first(before.size() - 1);
    after = after.first(after.size() - 1);
  }
  const auto old_count = static_cast<int>(before.size());
  const auto new_count = static_cast<int>(after.size());
  Rounds rounds;
  for (int edits = 0; edits <= kMostEdits; ++edits) {
    rounds.emplace_back();
    for (int removals = 0; removals <= edits; ++removals) {
      int x = 0;
      if (edits > 0) {
        const std::vector<int>& previous = rounds[edits - 1];
        x = ends_with_addition(previous, removals) ? previous[removals]
                                                   : previous[removals - 1] + 1;
      }
      int y = x + edits - 2 * removals;
      while (x < old_count && y < new_count && before[x] == after[y]) ++x, ++y;
      rounds.back().push_back(x);
      if (x == old_count && y == new_count) return trace_back(rounds);
    }
  }
  const int same = rounds[0][0];
  return {{same, same, old_count - same, new_count - same}};
}

void print_lines(char mark, Lines lines, std::string& text) {
  for (const std::string_view line : lines) {
    text.append(1, mark).append(line);
    if (!line.ends_with('\n')) text += "\n\\ No newline at end of file\n";
  }
}

std::string range(int first, int end) {
  return fmt::format("{},{}", first == end ? first : first + 1, end - first);
}

void print_hunk(std::span<const Change> changes, Lines before, Lines after, std::string& text) {
  const Change& first = changes.front();
  const Change& last = changes.back();
  const int lead = std::min(kContextLines, first.before);
  const int tail = std::min<int>(kContextLines, std::ssize(before) - last.before - last.removed);
  text +=
      fmt::format("@@ -{} +{} @@\n", range(first.before - lead, last.before + last.removed + tail),
                  range(first.after - lead, last.after + last.added + tail));
  int line = first.before - lead;
  for (const Change& change : changes) {
    print_lines(' ', before.subspan(line, change.before - line), text);
    print_lines('-', before.subspan(change.before, change.removed), text);
    print_lines('+', after.subspan(change.after, change.added), text);
    line = change.before + change.removed;
  }
  print_lines(' ', before.subspan(line, tail), text);
}

}  // namespace

std::string unified_diff(const DiffSide& before, const DiffSide& after) {
  if (before.text == after.text) return "";
  const std::vector<std::string_view> old_lines = split_lines(before.text);
  const std::vector<std::string_view> new_lines = split_lines(after.text);
  const std::vector<Change> changes = find_changes(old_lines, new_lines);
  std::string text = fmt::format("--- {}\n+++ {}\n", before.label, after.label);
  size_t first = 0;
  for (size_t next = 1; next <= changes.size(); ++next) {
    const int end = changes[next - 1].before + changes[next - 1].removed;
    if (next < changes.size() && changes[next].before - end <= 2 * kContextLines) continue;
    print_hunk(std::span(changes).subspan(first, next - first), old_lines, new_lines, text);
    first = next;
  }
  return text;
}

}  // namespace graphc
