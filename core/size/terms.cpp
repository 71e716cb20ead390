// The canonical order of atoms and terms.
#include "core/size/terms.h"

#include <algorithm>
#include <tuple>

#include "core/size/interner.h"
#include "core/support/error.h"
#include "core/support/limits.h"

namespace graphc {
namespace {

template <typename T>
int three_way(const T& a, const T& b) {
  return a < b ? -1 : (b < a ? 1 : 0);
}

int compare_atoms(const SizeAtom* x, const SizeAtom* y) {
  if (x == y) return 0;
  const auto key = [](const SizeAtom* atom) {
    return std::make_tuple(!atom->has_index, atom->kind, std::string_view(atom->name));
  };
  if (const int order = three_way(key(x), key(y))) return order;
  if (const int order = compare(x->a, y->a)) return order;
  if (const int order = compare(x->b, y->b)) return order;
  if (const int order = compare(x->extent.value_or(0), y->extent.value_or(0))) return order;
  return three_way(std::tie(x->range.min, x->range.max), std::tie(y->range.min, y->range.max));
}

// Graded lexicographic, which polynomial division relies on.
int compare_monomials(const SizeTerm& x, const SizeTerm& y) {
  if (const int order = three_way(y.factors.size(), x.factors.size())) return order;
  for (size_t position = 0; position < x.factors.size(); ++position) {
    if (const int order = compare_atoms(x.factors[position], y.factors[position])) return order;
  }
  return 0;
}

bool precedes(const SizeTerm& x, const SizeTerm& y) {
  return compare_monomials(x, y) < 0;
}

// The terms must be canonical.
Size interned(std::vector<SizeTerm> terms, int64_t constant) {
  if (terms.empty()) return constant;
  return SizeAccess::make(intern_polynomial(std::move(terms)), constant);
}

void sort_factors(std::vector<const SizeAtom*>& factors) {
  std::sort(factors.begin(), factors.end(),
            [](const SizeAtom* x, const SizeAtom* y) { return compare_atoms(x, y) < 0; });
  // A condition is its own square.
  const auto repeats_condition = [](const SizeAtom* x, const SizeAtom* y) {
    return x == y && x->range == Range{0, 1};
  };
  factors.erase(std::unique(factors.begin(), factors.end(), repeats_condition), factors.end());
}

}  // namespace

Size Size::symbol(std::string_view name, Range range) {
  if (range.min == range.max) return range.min;
  range.min = std::max(range.min, -kUnbounded);
  return intern_atom({.name = std::string(name), .range = range});
}

Size Size::index(std::string_view name, Size extent) {
  const int64_t most = extent.range().max;
  if (most <= 1) return 0;
  return intern_atom({.name = std::string(name),
                      .extent = extent,
                      .range = {0, most == kUnbounded ? most : most - 1},
                      .has_index = true});
}

bool has_index(Size size) {
  return std::any_of(size.symbols().begin(), size.symbols().end(),
                     [](Size symbol) { return as_atom(symbol)->has_index; });
}

Size make_atom(AtomKind kind, Size a, Size b) {
  const Range range = range_of(kind, a.range(), b.range());
  if (range.min == range.max) return range.min;
  return intern_atom(
      {.kind = kind, .a = a, .b = b, .range = range, .has_index = has_index(a) || has_index(b)});
}

std::span<const SizeTerm> terms_of(Size size) {
  if (size.is_constant()) return {};
  return SizeAccess::polynomial(size)->terms;
}

std::vector<SizeTerm> all_terms(Size size) {
  std::vector<SizeTerm> terms(terms_of(size).begin(), terms_of(size).end());
  if (constant_term(size) != 0) terms.push_back({constant_term(size), {}});
  return terms;
}

Size sum_of(std::vector<SizeTerm> terms, int64_t constant) {
  for (SizeTerm& term : terms) sort_factors(term.factors);
  std::ranges::sort(terms, precedes);
  std::vector<SizeTerm> merged;
  for (SizeTerm& term : terms) {
    if (term.factors.empty()) {
      constant = (Size(constant) + term.coefficient).value();
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = (Size(merged.back().coefficient) + term.coefficient).value();
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const SizeTerm& term) { return term.coefficient == 0; });
  return interned(std::move(merged), constant);
}

SizeSum& SizeSum::operator+=(Size size) {
  constant_ += constant_term(size);
  auto place = terms_.begin();
  for (const SizeTerm& term : terms_of(size)) {
    place = std::lower_bound(place, terms_.end(), term, precedes);
    if (place == terms_.end() || place->factors != term.factors) {
      place = terms_.insert(place, term);
      continue;
    }
    place->coefficient = (Size(place->coefficient) + term.coefficient).value();
    if (place->coefficient == 0) place = terms_.erase(place);
  }
  limits::kSizeTerms.check(terms_.size());
  return *this;
}

Size SizeSum::total() const {
  return interned(terms_, constant_.value());
}

const SizeAtom* as_atom(Size size) {
  const auto terms = terms_of(size);
  const bool alone = terms.size() == 1 && constant_term(size) == 0 && terms[0].coefficient == 1 &&
                     terms[0].factors.size() == 1;
  return alone ? terms[0].factors[0] : nullptr;
}

int compare(Size a, Size b) {
  if (SizeAccess::polynomial(a) != SizeAccess::polynomial(b)) {
    const auto x = terms_of(a);
    const auto y = terms_of(b);
    if (x.empty() || y.empty()) return x.empty() ? 1 : -1;
    if (const int order = three_way(x.size(), y.size())) return order;
    for (size_t position = 0; position < x.size(); ++position) {
      if (const int order = compare_monomials(x[position], y[position])) return order;
      if (const int order = three_way(y[position].coefficient, x[position].coefficient)) {
        return order;
      }
    }
  }
  return three_way(constant_term(a), constant_term(b));
}

std::optional<LinearForm> linear_in_atom(Size size, const SizeAtom* atom) {
  std::vector<SizeTerm> coefficient;
  std::vector<SizeTerm> rest;
  for (SizeTerm term : terms_of(size)) {
    const size_t power = std::erase(term.factors, atom);
    if (power > 1) return std::nullopt;
    (power == 1 ? coefficient : rest).push_back(std::move(term));
  }
  return LinearForm{sum_of(std::move(coefficient)), sum_of(std::move(rest), constant_term(size))};
}

std::vector<IndexGroup> group_by_indices(Size size) {
  // Each coefficient is summed once: term by term, a long one would take quadratic time.
  std::vector<IndexGroup> groups;
  std::vector<std::vector<SizeTerm>> coefficients;
  for (const SizeTerm& term : all_terms(size)) {
    Size indices = 1;
    SizeTerm coefficient{term.coefficient, {}};
    for (const SizeAtom* factor : term.factors) {
      if (factor->has_index) {
        indices *= factor->self;
      } else {
        coefficient.factors.push_back(factor);
      }
    }
    const auto group = std::ranges::find(groups, indices, &IndexGroup::indices) - groups.begin();
    if (group == std::ssize(groups)) {
      groups.push_back({indices, 0});
      coefficients.emplace_back();
    }
    coefficients[group].push_back(std::move(coefficient));
  }
  for (size_t group = 0; group < groups.size(); ++group) {
    groups[group].coefficient = sum_of(std::move(coefficients[group]));
  }
  return groups;
}

}  // namespace graphc
