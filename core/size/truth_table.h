// The tests inside a size, which are its atoms that can only be 0 or 1, and what the size comes to
// as each of them holds or fails.
#pragma once

#include <bitset>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/size/terms.h"

namespace graphc::truth {

inline constexpr size_t kMostTests = 8;

using Tests = std::vector<const SizeAtom*>;
// Bit i of a row's number is the value of test i.
using Table = std::bitset<1 << kMostTests>;

struct Choice {
  Size value;
  Table rows;
};

// The values that the size takes, first the one where all the tests hold. None if there are no
// tests, or more values than read well in one line.
std::vector<Choice> choices_of(Size size, const Tests& tests);
// Where the size lies in `range`, if the tests alone decide its value.
std::optional<Table> rows_within(Range range, Size size, const Tests& tests);

Table given(const Table& table, size_t test, bool holds);
// Whether it holds for some values of the tests in `mask`.
Table for_some(Table table, unsigned mask);

// A size's own range does not know that max(d, -d) is never negative, nor that a + b - a*b is a
// test if a and b are. This works such things out, and remembers them.
class TestFinder {
 public:
  Range range(Size size);
  bool is_test(const SizeAtom* atom);
  // A test that is_less or is_equal left. Others, such as min(n, 1), read well as they are.
  bool is_comparison(const SizeAtom* atom);

  // Among the factors of the size's terms.
  Tests tests_in(Size size);
  // Also a min(n, 1) that chooses between other sizes.
  Tests comparisons_in(Size size);
  // At any depth.
  bool holds_comparison(Size size);

 private:
  Range range(const SizeAtom* atom);

  std::unordered_map<const SizeAtom*, Range> ranges_;
};

}  // namespace graphc::truth
