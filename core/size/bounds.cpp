// Ranges, proofs of inequalities, and the operations that simplify through them.
#include <algorithm>
#include <iterator>

#include "core/size/terms.h"
#include "core/support/error.h"

namespace graphc {
namespace {

bool is_infinite(int64_t value) {
  return value == kUnbounded || value == -kUnbounded;
}

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

template <typename Operation>
Range over_corners(Range a, Range b, const Operation& operation) {
  const auto [low, high] = std::minmax({operation(a.min, b.min), operation(a.min, b.max),
                                        operation(a.max, b.min), operation(a.max, b.max)});
  return {low, high};
}

bool is_extremum(const SizeAtom* atom) {
  return atom->kind == AtomKind::kMin || atom->kind == AtomKind::kMax;
}

// Rewrites a polynomial over distances, which cannot be negative: an atom's from its least value,
// or on request a minimum's or maximum's from its first operand. In the result, each atom stands
// for its distance. This runs while a size is interned, so it makes no Size.
class Distances {
 public:
  using Terms = std::vector<SizeTerm>;

  explicit Distances(bool from_operands) : from_operands_(from_operands) {}

  // Nothing if the result is too long, or overflows.
  std::optional<Terms> rewrite(std::span<const SizeTerm> terms) {
    Terms sum = expand(terms);
    return failed_ ? std::nullopt : std::optional(std::move(sum));
  }

  Range range(const SizeAtom* atom) const {
    if (from_operands_ && is_extremum(atom)) return {0, kUnbounded};
    return add_ranges(atom->range, {-origin_of(atom), -origin_of(atom)});
  }

 private:
  static constexpr size_t kMostFactors = 12;  // each may double the terms

  static int64_t origin_of(const SizeAtom* atom) {
    return is_infinite(atom->range.min) ? 0 : atom->range.min;
  }

  Terms expand(const SizeAtom* atom) {
    const bool opens = from_operands_ && is_extremum(atom);
    Terms sum = opens ? expand(terms_of(atom->a)) : Terms();
    add(sum, {opens ? constant_term(atom->a) : origin_of(atom), {}});
    add(sum, {opens && atom->kind == AtomKind::kMin ? -1 : 1, {atom}});
    return sum;
  }

  Terms expand(std::span<const SizeTerm> terms) {
    Terms sum;
    for (const SizeTerm& term : terms) {
      failed_ |= term.factors.size() > kMostFactors;
      Terms product = {{term.coefficient, {}}};
      for (const SizeAtom* factor : term.factors) {
        if (failed_) return {};
        product = multiply(product, expand(factor));
      }
      for (SizeTerm& part : product) add(sum, std::move(part));
    }
    return sum;
  }

  Terms multiply(const Terms& left, const Terms& right) {
    Terms sum;
    for (const SizeTerm& x : left) {
      for (const SizeTerm& y : right) {
        SizeTerm term;
        failed_ |= __builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient);
        std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors));
        add(sum, std::move(term));
      }
    }
    return sum;
  }

  void add(Terms& sum, SizeTerm term) {
    failed_ |= --budget_ < 0;
    if (failed_ || term.coefficient == 0) return;
    const auto like = std::ranges::find(sum, term.factors, &SizeTerm::factors);
    if (like == sum.end()) return sum.push_back(std::move(term));
    failed_ |= __builtin_add_overflow(like->coefficient, term.coefficient, &like->coefficient);
    if (like->coefficient == 0) sum.erase(like);
  }

  bool from_operands_;
  bool failed_ = false;
  int budget_ = 1000;
};

template <typename RangeOfAtom>
Range term_by_term(std::span<const SizeTerm> terms, const RangeOfAtom& range_of_atom) {
  Range sum{0, 0};
  for (const SizeTerm& term : terms) {
    Range range = Size(term.coefficient).range();
    for (const SizeAtom* factor : term.factors) {
      range = multiply_ranges(range, range_of_atom(factor));
    }
    sum = add_ranges(sum, range);
  }
  return sum;
}

enum class Side { kLower, kUpper };

std::optional<Size> without_indices(Size size, Side side);

std::optional<Size> atom_without_indices(const SizeAtom& atom, Side side) {
  const bool upper = side == Side::kUpper;
  if (atom.kind == AtomKind::kSymbol) return upper ? *atom.extent - 1 : 0;
  const auto b = without_indices(atom.b, side);
  if (atom.kind == AtomKind::kMod) {
    if (!b || atom.b.range().min < 0) return std::nullopt;
    return upper ? *b - 1 : 0;
  }
  const auto a = without_indices(atom.a, side);
  if (!a || !b) return std::nullopt;
  if (atom.kind != AtomKind::kFloorDiv) return apply(atom.kind, *a, *b);
  if (*b != atom.b || b->range().min < 0) return std::nullopt;
  if (const auto whole = exact_quotient(*a + 1, *b); whole && upper) return *whole - 1;
  return floor_div(*a, *b);
}

// A bound that holds for every value of the index symbols.
std::optional<Size> without_indices(Size size, Side side) {
  SizeSum bound;
  for (const auto& [indices, coefficient] : group_by_indices(size)) {
    if (indices == 1) {
      bound += coefficient;
      continue;
    }
    const Range sign = sign_beside(coefficient, size);
    if (sign.min < 0 && sign.max > 0) return std::nullopt;
    const Side opposite = side == Side::kUpper ? Side::kLower : Side::kUpper;
    const std::vector<const SizeAtom*>& factors = terms_of(indices)[0].factors;
    Size term = coefficient;
    for (const SizeAtom* factor : factors) {
      const auto extreme = atom_without_indices(*factor, sign.min >= 0 ? side : opposite);
      if (!extreme || (factors.size() > 1 && factor->range.min < 0)) return std::nullopt;
      term *= *extreme;
    }
    bound += term;
  }
  return bound.total();
}

// What a proof may spend before it gives up.
struct ProofBudget {
  int steps = 32;
  int64_t factors = 4096;  // removing an atom rewrites every factor of the size
};

bool provably_nonnegative(Size size, ProofBudget& budget);

// Tries to prove form.coefficient * atom + form.rest >= 0 by removing the atom.
bool nonnegative_without(const SizeAtom& atom, const LinearForm& form, ProofBudget& budget) {
  const auto holds_at = [&](Size value) {
    return provably_nonnegative(form.coefficient * value + form.rest, budget);
  };
  const bool rises = form.coefficient.range().min >= 0;
  const bool falls = form.coefficient.range().max <= 0;
  if (atom.kind == AtomKind::kMin || atom.kind == AtomKind::kMax) {
    const bool either_suffices = atom.kind == AtomKind::kMin ? falls : rises;
    return either_suffices ? holds_at(atom.a) || holds_at(atom.b)
                           : holds_at(atom.a) && holds_at(atom.b);
  }
  if ((!rises && !falls) || atom.b.range().min < 1) return false;
  if (atom.kind == AtomKind::kMod) return holds_at(rises ? 0 : atom.b - 1);
  // b * (a // b) lies in [a - b + 1, a], and a multiple of b above -b is not negative.
  const Size scaled = rises ? atom.a - atom.b + 1 : atom.a;
  return provably_nonnegative(form.coefficient * scaled + atom.b * (form.rest + 1) - 1, budget);
}

bool provably_nonnegative(Size size, ProofBudget& budget) {
  const Range range = size.range();
  if (range.min >= 0) return true;
  if (range.max < 0 || --budget.steps < 0) return false;
  int64_t factors = 0;
  for (const SizeTerm& term : terms_of(size)) factors += std::ssize(term.factors);
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      if (budget.factors < 0) return false;
      budget.factors -= factors;
      const auto form = linear_in_atom(size, atom);
      if (!form) continue;
      if (atom->kind != AtomKind::kSymbol) {
        if (nonnegative_without(*atom, *form, budget)) return true;
      } else if (term.factors.size() > 1 && form->coefficient.range().min >= 0 &&
                 !is_infinite(atom->range.min)) {
        return provably_nonnegative(form->coefficient * atom->range.min + form->rest, budget);
      }
    }
  }
  return false;
}

// Sentinels such as an open slice's end would overflow the algebra.
bool holds_huge_constant(Size size) {
  constexpr int64_t kHuge = int64_t{1} << 56;
  if (constant_term(size) > kHuge || constant_term(size) < -kHuge) return true;
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      if (holds_huge_constant(atom->a) || holds_huge_constant(atom->b)) return true;
    }
  }
  return false;
}

Size extremum(AtomKind kind, Size a, Size b) {
  const bool smaller = kind == AtomKind::kMin;
  if (provably_less_equal(a, b)) return smaller ? a : b;
  if (provably_less_equal(b, a)) return smaller ? b : a;
  if (compare(b, a) < 0) std::swap(a, b);
  const SizeAtom* inner = as_atom(a);
  if (inner != nullptr && inner->kind == kind && inner->b.is_constant() && b.is_constant()) {
    return extremum(kind, inner->a, extremum(kind, inner->b, b));
  }
  return make_atom(kind, a, b);
}

}  // namespace

Range add_ranges(Range a, Range b) {
  const bool no_floor = a.min == -kUnbounded || b.min == -kUnbounded;
  const bool no_ceiling = a.max == kUnbounded || b.max == kUnbounded;
  return {no_floor ? -kUnbounded : saturate(__int128{a.min} + b.min),
          no_ceiling ? kUnbounded : saturate(__int128{a.max} + b.max)};
}

Range multiply_ranges(Range a, Range b) {
  return over_corners(a, b, [](int64_t x, int64_t y) { return saturate(__int128{x} * y); });
}

Range range_of(AtomKind kind, Range a, Range b) {
  if (kind == AtomKind::kMin) return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (kind == AtomKind::kMax) return {std::max(a.min, b.min), std::max(a.max, b.max)};
  if (b.min < 0) return {};
  if (kind == AtomKind::kMod) {
    const int64_t most = is_infinite(b.max) ? b.max : b.max - 1;
    return {0, a.min >= 0 ? std::min(a.max, most) : most};
  }
  Range range = over_corners(a, {std::max<int64_t>(b.min, 1), b.max}, [](int64_t x, int64_t y) {
    return is_infinite(x) ? x : floor_quotient(x, y);
  });
  if (b.min == 0) range = {std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)};
  return range;
}

// Term by term, neither h*w - 2*h - 2*w (a cropped image) nor n - min(n, 2) (a slice) has a lower
// bound. Taking a position apart depends on knowing that such sizes are not negative.
Range range_of(std::span<const SizeTerm> terms) {
  Range range = term_by_term(terms, [](const SizeAtom* atom) { return atom->range; });
  const auto subtracts = [](const SizeTerm& term) { return term.coefficient < 0; };
  if (terms.size() < 2 || std::ranges::none_of(terms, subtracts)) return range;
  const auto narrow = [&](Distances distances) {
    const auto rewritten = distances.rewrite(terms);
    if (!rewritten) return;
    const Range other =
        term_by_term(*rewritten, [&](const SizeAtom* atom) { return distances.range(atom); });
    range = {std::max(range.min, other.min), std::min(range.max, other.max)};
  };
  if (terms[0].factors.size() > 1) narrow(Distances(false));
  const auto has_extremum = [](const SizeTerm& term) {
    return std::ranges::any_of(term.factors, is_extremum);
  };
  if (std::ranges::any_of(terms, has_extremum)) narrow(Distances(true));
  return range;
}

Range sign_beside(Size size, Size position) {
  for (const Size symbol : position.symbols()) {
    if (size.range().min >= 0 || size.range().max <= 0) break;
    const std::optional<Size> extent = symbol.index_extent();
    if (extent && extent->range().min < 0) size = exact_quotient(size, *extent).value_or(size);
  }
  return size.range();
}

std::optional<Size> upper_bound(Size size) {
  return without_indices(size, Side::kUpper);
}

bool provably_less_equal(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  if (a == b || a.range().max <= b.range().min) return true;
  if (a.range().min > b.range().max) return false;
  if (holds_huge_constant(a) || holds_huge_constant(b)) return false;
  try {
    const Size difference = b - a;
    if (difference.range().min >= 0) return true;
    const auto lowest = without_indices(difference, Side::kLower);
    ProofBudget budget;
    return lowest && provably_nonnegative(*lowest, budget);
  } catch (const InputError&) {
    return false;  // a step of the proof overflowed or passed a limit, which the sizes need not
  }
}

bool provably_less(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return a.value() < b.value();
  if (a.range().max < b.range().min) return true;
  return !holds_huge_constant(a) && provably_less_equal(a + 1, b);
}

Size min(Size a, Size b) {
  return extremum(AtomKind::kMin, a, b);
}

Size max(Size a, Size b) {
  return extremum(AtomKind::kMax, a, b);
}

Size is_less(Size a, Size b) {
  if (provably_less(a, b)) return 1;
  if (provably_less_equal(b, a)) return 0;
  return min(max(b - a, 0), 1);
}

Size is_less_equal(Size a, Size b) {
  return 1 - is_less(b, a);
}

Size is_equal(Size a, Size b) {
  if (a == b) return 1;
  if (provably_less(a, b) || provably_less(b, a)) return 0;
  return 1 - min(max(a - b, b - a), 1);
}

Size select(Size condition, Size if_true, Size if_false) {
  if (condition.is_constant()) return condition != 0 ? if_true : if_false;
  return if_false + condition * (if_true - if_false);
}

}  // namespace graphc
