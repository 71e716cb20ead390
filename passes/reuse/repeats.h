// Finds runs of labels that occur more than once. It only proposes: reuse compares the wiring.
#pragma once

#include <span>
#include <vector>

namespace graphc {

struct Stretch {
  int start = 0;
  int length = 0;
};

class RepeatFinder {
 public:
  explicit RepeatFinder(std::vector<int> labels);

  // Distinct stretches that occur again, most promising first. Back-to-back repeats are proposed
  // as one period, at each place where a period could begin.
  std::vector<Stretch> propose() const;
  // Where the same labels occur, overlapping or not, in order.
  std::vector<int> occurrences(Stretch stretch) const;

 private:
  size_t hash(Stretch stretch) const;
  int match_length(int first, int second) const;

  std::vector<int> labels_;
  std::vector<std::vector<int>> positions_;  // by label
  std::vector<size_t> prefix_hashes_;
  std::vector<size_t> powers_;
};

}  // namespace graphc
