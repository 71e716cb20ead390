// Sums, products, substitution and evaluation.
#include "core/size/size.h"

#include <algorithm>

#include "core/size/terms.h"
#include "core/support/error.h"
#include "core/support/hash.h"
#include "core/support/limits.h"

size_t std::hash<graphc::Size>::operator()(const graphc::Size& size) const noexcept {
  return graphc::hash_combine(0, size.polynomial_, size.constant_);
}

namespace graphc {
namespace {

[[noreturn]] void overflow() {
  throw InputError("a size does not fit in 64 bits");
}

int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

class Substituter {
 public:
  explicit Substituter(const SizeSubstitution& substitution) : substitution_(substitution) {}

  Size operator()(Size size) {
    SizeSum sum(constant_term(size));
    bool changed = false;
    for (const SizeTerm& term : terms_of(size)) {
      Size product = term.coefficient;
      for (const SizeAtom* factor : term.factors) {
        const Size replacement = replace(*factor);
        changed |= replacement != factor->self;
        product *= replacement;
      }
      sum += product;
    }
    return changed ? sum.total() : size;
  }

 private:
  Size replace(const SizeAtom& atom) {
    if (atom.kind == AtomKind::kSymbol) {
      if (const auto found = substitution_.find(atom.self); found != substitution_.end()) {
        return found->second;
      }
      return atom.extent ? Size::index(atom.name, (*this)(*atom.extent)) : atom.self;
    }
    if (const auto found = done_.find(&atom); found != done_.end()) return found->second;
    const Size a = (*this)(atom.a);
    const Size b = (*this)(atom.b);
    return done_[&atom] = a == atom.a && b == atom.b ? atom.self : apply(atom.kind, a, b);
  }

  const SizeSubstitution& substitution_;
  std::unordered_map<const SizeAtom*, Size> done_;
};

int64_t evaluate_atom(const SizeAtom& atom, const SizeBindings& bindings) {
  if (atom.kind == AtomKind::kSymbol) {
    const auto found = bindings.find(atom.self);
    GRAPHC_CHECK(found != bindings.end(), "the size '{}' has no value", atom.name);
    return found->second;
  }
  const int64_t a = atom.a.evaluate(bindings);
  const int64_t b = atom.b.evaluate(bindings);
  switch (atom.kind) {
    case AtomKind::kFloorDiv: return floor_quotient(a, b);
    case AtomKind::kMod: return floor_remainder(a, b);
    case AtomKind::kMin: return std::min(a, b);
    default: return std::max(a, b);
  }
}

}  // namespace

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_remainder(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

std::optional<int64_t> Size::constant() const {
  return is_constant() ? std::optional(constant_) : std::nullopt;
}

int64_t Size::value() const {
  GRAPHC_CHECK(is_constant(), "the size {} is not a constant", to_string());
  return constant_;
}

Range Size::range() const {
  const int64_t constant = std::max(constant_, -kUnbounded);
  const Range point{constant, constant};
  return is_constant() ? point : add_ranges(polynomial_->range, point);
}

bool Size::is_symbol() const {
  const SizeAtom* atom = as_atom(*this);
  return atom != nullptr && atom->kind == AtomKind::kSymbol;
}

const std::string& Size::name() const {
  GRAPHC_CHECK(is_symbol(), "the size {} is not a symbol", to_string());
  return as_atom(*this)->name;
}

std::optional<Size> Size::index_extent() const {
  return is_symbol() ? as_atom(*this)->extent : std::nullopt;
}

std::span<const Size> Size::symbols() const {
  if (is_constant()) return {};
  return polynomial_->symbols;
}

bool Size::mentions(Size symbol) const {
  return std::find(symbols().begin(), symbols().end(), symbol) != symbols().end();
}

Size Size::substitute(const SizeSubstitution& substitution) const {
  return is_constant() ? *this : Substituter(substitution)(*this);
}

int64_t Size::evaluate(const SizeBindings& bindings) const {
  int64_t sum = constant_;
  for (const SizeTerm& term : terms_of(*this)) {
    int64_t product = term.coefficient;
    for (const SizeAtom* factor : term.factors) {
      product = checked_multiply(product, evaluate_atom(*factor, bindings));
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

Size operator+(Size a, Size b) {
  const int64_t constant = checked_add(constant_term(a), constant_term(b));
  if (a.is_constant()) return SizeAccess::make(SizeAccess::polynomial(b), constant);
  if (b.is_constant()) return SizeAccess::make(SizeAccess::polynomial(a), constant);
  std::vector<SizeTerm> terms(terms_of(a).begin(), terms_of(a).end());
  terms.insert(terms.end(), terms_of(b).begin(), terms_of(b).end());
  return sum_of(std::move(terms), constant);
}

Size operator-(Size a) {
  return a * -1;
}

Size operator-(Size a, Size b) {
  return a == b ? 0 : a + -b;
}

Size operator*(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.value(), b.value());
  if (a == 0 || b == 1) return a;
  if (b == 0 || a == 1) return b;
  limits::kSizeLength.check(terms_of(a).size() * terms_of(b).size());
  std::vector<SizeTerm> terms;
  const std::vector<SizeTerm> right = all_terms(b);
  for (const SizeTerm& x : all_terms(a)) {
    for (const SizeTerm& y : right) {
      SizeTerm& term = terms.emplace_back(x);
      term.coefficient = checked_multiply(x.coefficient, y.coefficient);
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return sum_of(std::move(terms));
}

Size apply(AtomKind kind, Size a, Size b) {
  switch (kind) {
    case AtomKind::kFloorDiv: return floor_div(a, b);
    case AtomKind::kMod: return mod(a, b);
    case AtomKind::kMin: return min(a, b);
    case AtomKind::kMax: return max(a, b);
    default: throw InternalError("a symbol is not an operation");
  }
}

std::optional<LinearForm> linear_in(Size expression, Size symbol) {
  if (!expression.mentions(symbol)) return LinearForm{0, expression};
  const auto form = linear_in_atom(expression, as_atom(symbol));
  if (!form || form->coefficient.mentions(symbol) || form->rest.mentions(symbol)) {
    return std::nullopt;
  }
  return form;
}

int64_t typical_value(Size size) {
  // Latency matters most at small batches; other sizes are mostly lengths.
  constexpr int64_t kTypicalLength = 128;
  SizeBindings bindings;
  for (const Size symbol : size.symbols()) {
    const bool is_batch = symbol.name().find("batch") != std::string::npos;
    bindings[symbol] =
        std::clamp(is_batch ? 1 : kTypicalLength, symbol.range().min, symbol.range().max);
  }
  try {
    return size.evaluate(bindings);
  } catch (const InputError&) {
    return int64_t{1} << 40;  // a guess for many symbols at once can overflow
  }
}

Size product(std::span<const Size> sizes) {
  Size result = 1;
  for (const Size size : sizes) result *= size;
  return result;
}

std::optional<std::vector<int64_t>> constant_sizes(std::span<const Size> sizes) {
  std::vector<int64_t> values;
  for (const Size size : sizes) {
    if (!size.is_constant()) return std::nullopt;
    values.push_back(size.value());
  }
  return values;
}

std::vector<int64_t> evaluate(std::span<const Size> sizes, const SizeBindings& bindings) {
  std::vector<int64_t> values;
  values.reserve(sizes.size());
  for (const Size size : sizes) values.push_back(size.evaluate(bindings));
  return values;
}

}  // namespace graphc
