#include "core/size/truth_table.h"

#include <algorithm>

namespace graphc::truth {
namespace {

constexpr size_t kMostChoices = 4;

Range intersection(Range a, Range b) {
  return {std::max(a.min, b.min), std::min(a.max, b.max)};
}

}  // namespace

std::vector<Choice> choices_of(Size size, const Tests& tests) {
  if (tests.empty() || tests.size() > kMostTests) return {};
  const size_t distinct_rows = size_t{1} << tests.size();
  std::vector<Choice> choices;
  for (size_t row = distinct_rows; row-- > 0;) {
    SizeSum sum(constant_term(size));
    for (const SizeTerm& term : terms_of(size)) {
      Size product = term.coefficient;
      for (const SizeAtom* atom : term.factors) {
        const auto test = std::ranges::find(tests, atom);
        product *= test == tests.end() ? atom->self : Size(int(row >> (test - tests.begin()) & 1));
      }
      sum += product;
    }
    auto choice = std::ranges::find(choices, sum.total(), &Choice::value);
    if (choice == choices.end()) choice = choices.insert(choice, {sum.total(), {}});
    if (choices.size() > kMostChoices) return {};
    for (size_t same = row; same < Table().size(); same += distinct_rows) choice->rows.set(same);
  }
  return choices;
}

std::optional<Table> rows_within(Range range, Size size, const Tests& tests) {
  std::optional<Table> rows;
  for (const Choice& choice : choices_of(size, tests)) {
    if (!choice.value.is_constant()) return std::nullopt;
    rows = rows.value_or(0) | (range.contains(choice.value.value()) ? choice.rows : 0);
  }
  return rows;
}

Table given(const Table& table, size_t test, bool holds) {
  const size_t bit = size_t{1} << test;
  Table result;
  for (size_t row = 0; row < table.size(); ++row)
    result[row] = table[holds ? row | bit : row & ~bit];
  return result;
}

Table for_some(Table table, unsigned mask) {
  for (size_t test = 0; test < kMostTests; ++test) {
    if ((mask >> test & 1) != 0) table = given(table, test, false) | given(table, test, true);
  }
  return table;
}

Range TestFinder::range(const SizeAtom* atom) {
  if (atom->kind == AtomKind::kSymbol) return atom->range;
  if (const auto known = ranges_.find(atom); known != ranges_.end()) return known->second;
  Range found = intersection(atom->range, range_of(atom->kind, range(atom->a), range(atom->b)));
  if (found.min < 0 &&
      ((atom->kind == AtomKind::kMax && atom->a == -atom->b) ||
       (atom->kind == AtomKind::kMin && atom->b == 1 && provably_less_equal(0, atom->a)))) {
    found.min = 0;
  }
  return ranges_[atom] = found;
}

Range TestFinder::range(Size size) {
  if (size.is_constant()) return size.range();
  const std::vector<Choice> choices = choices_of(size, tests_in(size));
  Range found{constant_term(size), constant_term(size)};
  if (choices.empty()) {
    for (const SizeTerm& term : terms_of(size)) {
      Range product{term.coefficient, term.coefficient};
      for (const SizeAtom* atom : term.factors) product = multiply_ranges(product, range(atom));
      found = add_ranges(found, product);
    }
  } else {
    found = {kUnbounded, -kUnbounded};
    for (const Choice& choice : choices) {
      const Range own = range(choice.value);
      found = {std::min(found.min, own.min), std::max(found.max, own.max)};
    }
  }
  return intersection(found, size.range());
}

bool TestFinder::is_test(const SizeAtom* atom) {
  const Range known = range(atom);
  return known.min >= 0 && known.max <= 1;
}

bool TestFinder::is_comparison(const SizeAtom* atom) {
  if ((atom->kind != AtomKind::kMin && atom->kind != AtomKind::kMax) || !is_test(atom))
    return false;
  const SizeAtom* inner = as_atom(atom->a);
  if (inner != nullptr && inner->kind == AtomKind::kMax) return true;
  return inner != nullptr ? is_comparison(inner)
                          : all_terms(atom->a).size() > 1 || !comparisons_in(atom->a).empty();
}

Tests TestFinder::tests_in(Size size) {
  Tests tests;
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      if (is_test(atom) && std::ranges::count(tests, atom) == 0) tests.push_back(atom);
    }
  }
  return tests;
}

Tests TestFinder::comparisons_in(Size size) {
  Tests tests;
  for (const SizeTerm& term : terms_of(size)) {
    const bool selects = term.factors.size() > 1 || term.coefficient < 0;
    for (const SizeAtom* atom : term.factors) {
      const bool counts =
          is_comparison(atom) || (selects && atom->kind == AtomKind::kMin && is_test(atom));
      if (counts && std::ranges::count(tests, atom) == 0) tests.push_back(atom);
    }
  }
  return tests;
}

bool TestFinder::holds_comparison(Size size) {
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      if (holds_comparison(atom->a) || holds_comparison(atom->b)) return true;
    }
  }
  return !comparisons_in(size).empty();
}

}  // namespace graphc::truth
