#include "core/size/rounding.h"

#include <algorithm>

#include "core/size/terms.h"

namespace graphc {
namespace {

// Each value of a remainder is tried, so that any spelling of a padding is understood.
constexpr int64_t kLargestDivisor = 1024;

void collect_remainders(Size size, std::vector<const SizeAtom*>& found) {
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      if (atom->has_index || std::ranges::find(found, atom) != found.end()) continue;
      const int64_t divisor = atom->b.constant().value_or(0);
      if (atom->kind == AtomKind::kMod && divisor > 1 && divisor <= kLargestDivisor) {
        found.push_back(atom);
      }
      // What is divided has lost its link to the other terms.
      if (atom->kind == AtomKind::kFloorDiv) continue;
      collect_remainders(atom->a, found);
      collect_remainders(atom->b, found);
    }
  }
}

// The size at one value of the remainder, if it depends on nothing else.
std::optional<Size> value_at(Size size, const SizeAtom& remainder, int64_t value) {
  Size sum = constant_term(size);
  for (const SizeTerm& term : terms_of(size)) {
    Size product = term.coefficient;
    for (const SizeAtom* atom : term.factors) {
      if (atom == &remainder) {
        product *= value;
        continue;
      }
      if (atom->kind == AtomKind::kSymbol) return std::nullopt;
      const auto a = value_at(atom->a, remainder, value);
      const auto b = a ? value_at(atom->b, remainder, value) : a;
      if (!b) return std::nullopt;
      product *= apply(atom->kind, *a, *b);
    }
    sum += product;
  }
  return sum;
}

// The quotient stays positive, so that its range is known.
Size remainder_by_quotient(Size dividend, int64_t divisor) {
  const bool falls = terms_of(dividend).front().coefficient < 0;
  return dividend +
         divisor * (falls ? ceil_div(-dividend, divisor) : -floor_div(dividend, divisor));
}

// Looks for terms that add up to a multiple of the remainder, or of what it lacks to the divisor.
std::optional<Size> shortened(Size size, const SizeAtom& remainder) {
  SizeSum dependent;
  for (const SizeTerm& term : terms_of(size)) {
    const Size alone = sum_of({term});
    if (value_at(alone, remainder, 0)) dependent += alone;
  }
  const Size part = dependent.total();
  if (part == 0 || part.range().min == -kUnbounded || part.range().max == kUnbounded) return {};
  const int64_t divisor = remainder.b.value();
  const auto at = [&](int64_t value) {
    return *value_at(part, remainder, floor_remainder(value, divisor));
  };
  for (const int64_t sign : {1, -1}) {
    const Size step = at(sign) - at(0);
    int64_t value = 2;
    while (value < divisor && at(sign * value) == at(0) + value * step) ++value;
    if (value < divisor) continue;
    const Size rewritten =
        size - part + at(0) + step * remainder_by_quotient(sign * remainder.a, divisor);
    if (terms_of(rewritten).size() < terms_of(size).size()) return rewritten;
  }
  return std::nullopt;
}

}  // namespace

Size cancel_remainders(Size size) {
  if (terms_of(size).size() < 2) return size;
  std::vector<const SizeAtom*> remainders;
  collect_remainders(size, remainders);
  for (const SizeAtom* remainder : remainders) {
    if (const auto shorter = shortened(size, *remainder)) return cancel_remainders(*shorter);
  }
  return size;
}

}  // namespace graphc
