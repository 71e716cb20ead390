// Floor division and remainder. Most of it serves one purpose: taking a row-major position apart
// into the coordinates that it was made of, so that composed views cost no division.
// A divisor is taken to be nonzero, since a tensor with a size of zero has no element to index.
#include <algorithm>
#include <numeric>

#include "core/size/rounding.h"
#include "core/size/terms.h"

namespace graphc {
namespace {

// dividend == quotient * divisor + remainder
struct Division {
  Size quotient;
  Size remainder;
};

std::optional<SizeTerm> divide_terms(SizeTerm term, const SizeTerm& divisor) {
  if (floor_remainder(term.coefficient, divisor.coefficient) != 0) return std::nullopt;
  term.coefficient = floor_quotient(term.coefficient, divisor.coefficient);
  for (const SizeAtom* factor : divisor.factors) {
    const auto found = std::find(term.factors.begin(), term.factors.end(), factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Division divide_by_constant(Size dividend, int64_t divisor) {
  std::vector<SizeTerm> quotient;
  std::vector<SizeTerm> remainder;
  for (const SizeTerm& term : terms_of(dividend)) {
    const auto part = divide_terms(term, {divisor, {}});
    (part ? quotient : remainder).push_back(part.value_or(term));
  }
  const int64_t constant = constant_term(dividend);
  return {sum_of(std::move(quotient), floor_quotient(constant, divisor)),
          sum_of(std::move(remainder), floor_remainder(constant, divisor))};
}

Division long_division(Size dividend, Size divisor) {
  if (divisor.is_constant()) return divide_by_constant(dividend, divisor.value());
  constexpr int kMostSteps = 256;
  SizeSum quotient;
  SizeSum remainder(dividend);
  for (int step = 0; step < kMostSteps; ++step) {
    std::optional<SizeTerm> part;
    for (const SizeTerm& term : remainder.terms()) {
      part = divide_terms(term, terms_of(divisor)[0]);
      if (part) break;
    }
    if (!part) break;
    const Size multiple = sum_of({*part});
    quotient += multiple;
    remainder += -multiple * divisor;
  }
  return {quotient.total(), remainder.total()};
}

// Takes out the whole multiples of a divisor, which must be positive if it is a constant.
Division split(Size dividend, Size divisor) {
  if (divisor.is_constant()) {
    Division result = divide_by_constant(dividend, divisor.value());
    // A remainder that cannot be negative divides with a plain `/` in a kernel.
    if (const int64_t lowest = result.remainder.range().min; lowest < 0 && lowest > -kUnbounded) {
      const int64_t borrowed = floor_quotient(lowest, divisor.value());
      result = {result.quotient + borrowed, result.remainder - borrowed * divisor};
    }
    return result;
  }
  SizeSum quotient;
  SizeSum remainder;
  for (const auto& [indices, coefficient] : group_by_indices(dividend)) {
    Division part = long_division(coefficient, divisor);
    if (part.remainder != 0 && (indices != 1 || part.remainder.range().min < 0)) {
      part = {0, coefficient};
    }
    quotient += part.quotient * indices;
    remainder += part.remainder * indices;
  }
  return {quotient.total(), remainder.total()};
}

bool provably_within(Size size, Size extent) {
  return provably_less_equal(0, size) && provably_less(size, extent);
}

// Unsigned, since the lowest integer has no negative.
uint64_t magnitude(int64_t value) {
  return value < 0 ? -static_cast<uint64_t>(value) : value;
}

// The largest single term that divides every term of both sizes.
Size common_term(Size a, Size b) {
  std::optional<SizeTerm> common;
  const auto narrow = [&](const SizeTerm& term) {
    if (!common) common = term;
    common->coefficient =
        static_cast<int64_t>(std::gcd(magnitude(common->coefficient), magnitude(term.coefficient)));
    std::vector<const SizeAtom*> unmatched = term.factors;
    std::vector<const SizeAtom*> shared;
    for (const SizeAtom* factor : common->factors) {
      const auto found = std::find(unmatched.begin(), unmatched.end(), factor);
      if (found == unmatched.end()) continue;
      unmatched.erase(found);
      shared.push_back(factor);
    }
    common->factors = std::move(shared);
  };
  for (const Size size : {a, b}) {
    for (const SizeTerm& term : terms_of(size)) narrow(term);
    if (constant_term(size) != 0) narrow({constant_term(size), {}});
  }
  return sum_of({*common});
}

// dividend == factor * high + low with 0 <= low < factor, and divisor == factor * rest.
struct CommonFactor {
  Size factor;
  Size high;
  Size low;
  Size rest;
};

std::optional<CommonFactor> find_common_factor(Size dividend, Size divisor) {
  std::vector<Size> candidates;
  // Most terms propose the same factor, and each try costs a proof about the whole dividend.
  const auto propose = [&](Size factor) {
    if (std::ranges::find(candidates, factor) == candidates.end()) candidates.push_back(factor);
  };
  Size shared = divisor;
  for (const auto& [indices, coefficient] : group_by_indices(dividend)) {
    propose(coefficient);
    for (const SizeTerm& term : terms_of(coefficient)) {
      propose(common_term(sum_of({term}), divisor));
    }
    propose(common_term(coefficient, divisor));
    shared = common_term(coefficient, shared);
  }
  propose(shared);
  constexpr int64_t kMostTermsTried = 4096;  // a long dividend gets only a few tries
  int64_t terms_tried = 0;
  for (const Size factor : candidates) {
    if (factor == 1 || factor == divisor || sign_beside(factor, dividend).min < 0) continue;
    const auto rest = exact_quotient(divisor, factor);
    if (!rest || sign_beside(*rest, dividend).min < 0) continue;
    terms_tried += std::ssize(terms_of(dividend));
    if (terms_tried > kMostTermsTried) break;
    const auto [high, low] = split(dividend, factor);
    if (provably_within(low, factor)) return CommonFactor{factor, high, low, *rest};
  }
  return std::nullopt;
}

const SizeAtom* as_positive_division(Size size, AtomKind kind) {
  const SizeAtom* atom = as_atom(size);
  return atom != nullptr && atom->kind == kind && atom->b.range().min >= 0 ? atom : nullptr;
}

// What remains of `size` if one pair of terms in it is a split by `remainder`'s divisor.
std::optional<Size> join(Size size, const SizeAtom& remainder) {
  const auto low = linear_in_atom(size, &remainder);
  if (!low) return std::nullopt;
  const Size quotient = floor_div(remainder.a, remainder.b);
  const Size stride = low->coefficient * remainder.b;
  for (const SizeTerm& term : terms_of(low->rest)) {
    for (const SizeAtom* atom : term.factors) {
      const bool whole = (quotient - atom->self).is_constant();
      const bool partial = atom->kind == AtomKind::kMod && atom->b.range().min >= 0 &&
                           mod(quotient, atom->b) == atom->self;
      if (!whole && !partial) continue;
      const auto high = linear_in_atom(low->rest, atom);
      if (!high || high->coefficient != stride) continue;
      const Size joined = whole ? remainder.a - remainder.b * (quotient - atom->self)
                                : mod(remainder.a, remainder.b * atom->b);
      return low->coefficient * joined + high->rest;
    }
  }
  return std::nullopt;
}

std::optional<Size> join_any(Size size) {
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      if (atom->kind != AtomKind::kMod || (atom->b.range().min < 0 && !atom->has_index)) continue;
      if (const auto joined = join(size, *atom)) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Size> exact_quotient(Size a, Size b) {
  if (b == 0) return std::nullopt;
  if (a == b) return 1;
  const auto [quotient, remainder] = long_division(a, b);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

Size floor_div(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.value(), b.value());
  if (b == 0) return 0;
  if (b == 1) return a;
  if (b.is_constant() && !has_index(a)) a = cancel_remainders(a);
  if (const auto quotient = exact_quotient(a, b)) return *quotient;
  if (b.range().max <= 0) return floor_div(-a, -b);
  const bool may_be_negative = b.range().min < 0;
  if (may_be_negative && !has_index(a)) return make_atom(AtomKind::kFloorDiv, a, b);

  const auto [quotient, remainder] = split(a, b);
  if (provably_within(remainder, b)) return quotient;
  if (const auto common = find_common_factor(remainder, b)) {
    return quotient + floor_div(common->high, common->rest);
  }
  if (may_be_negative) return quotient + make_atom(AtomKind::kFloorDiv, remainder, b);
  const int64_t shift = constant_term(remainder);
  if (const SizeAtom* inner = as_positive_division(remainder - shift, AtomKind::kFloorDiv)) {
    return quotient + floor_div(inner->a + shift * inner->b, inner->b * b);
  }
  if (const SizeAtom* inner = as_positive_division(remainder, AtomKind::kMod)) {
    if (const auto count = exact_quotient(inner->b, b)) {
      return quotient + mod(floor_div(inner->a, b), *count);
    }
  }
  return quotient + make_atom(AtomKind::kFloorDiv, remainder, b);
}

Size mod(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return floor_remainder(a.value(), b.value());
  if (b.is_constant() && !has_index(a)) a = cancel_remainders(a);
  if (b == 0 || exact_quotient(a, b)) return 0;
  if (b.range().max <= 0) return -mod(-a, -b);
  if (b.range().min < 0 && !has_index(a)) return make_atom(AtomKind::kMod, a, b);

  const Size remainder = split(a, b).remainder;
  if (provably_within(remainder, b)) return remainder;
  if (const auto common = find_common_factor(remainder, b)) {
    return common->factor * mod(common->high, common->rest) + common->low;
  }
  const SizeAtom* inner = as_positive_division(remainder, AtomKind::kMod);
  if (inner != nullptr && exact_quotient(inner->b, b)) return mod(inner->a, b);
  return make_atom(AtomKind::kMod, remainder, b);
}

Size ceil_div(Size a, Size b) {
  return b.range().min >= 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Size recombine(Size size) {
  constexpr int kMostJoins = 32;
  for (int joins = 0; joins < kMostJoins; ++joins) {
    const auto joined = join_any(size);
    if (!joined) break;
    size = *joined;
  }
  return size;
}

}  // namespace graphc
