// The structure of a Size, for the code that simplifies or prints one.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/size/size.h"

namespace graphc {

enum class AtomKind : uint8_t { kSymbol, kFloorDiv, kMod, kMin, kMax };

// What a polynomial treats as a variable. Atoms are interned, as polynomials are.
struct SizeAtom {
  AtomKind kind = AtomKind::kSymbol;
  std::string name;            // of a symbol
  std::optional<Size> extent;  // of an index symbol
  Size a;                      // the operands of the other kinds
  Size b;
  Range range;

  bool has_index = false;
  Size self;
};

struct SizeTerm {
  int64_t coefficient = 1;
  std::vector<const SizeAtom*> factors;  // sorted; none for the constant term
  bool operator==(const SizeTerm&) const = default;
};

struct SizePolynomial {
  std::vector<SizeTerm> terms;  // highest degree first
  Range range;
  std::vector<Size> symbols;
};

struct SizeAccess {
  static const SizePolynomial* polynomial(Size size) { return size.polynomial_; }
  static int64_t constant_term(Size size) { return size.constant_; }
  static Size make(const SizePolynomial* polynomial, int64_t constant) {
    Size size(constant);
    size.polynomial_ = polynomial;
    return size;
  }
};

// Every term but the constant one.
std::span<const SizeTerm> terms_of(Size size);
inline int64_t constant_term(Size size) {
  return SizeAccess::constant_term(size);
}
// With the constant, as a last term that has no factors.
std::vector<SizeTerm> all_terms(Size size);
Size sum_of(std::vector<SizeTerm> terms, int64_t constant = 0);

// Adds up many sizes. A loop over `+` would intern each partial sum, and so take quadratic memory.
class SizeSum {
 public:
  explicit SizeSum(Size first = 0) { *this += first; }

  SizeSum& operator+=(Size size);
  // As terms_of() would give them.
  std::span<const SizeTerm> terms() const { return terms_; }
  Size total() const;

 private:
  std::vector<SizeTerm> terms_;
  Size constant_;
};

bool has_index(Size size);
// The atom that the size is, if it is exactly one.
const SizeAtom* as_atom(Size size);
// Interns an operation as it is, with no simplification.
Size make_atom(AtomKind kind, Size a, Size b);
// Applies the operation, with simplification.
Size apply(AtomKind kind, Size a, Size b);

// An order that depends on structure alone, so that output is the same in every process.
int compare(Size a, Size b);

// As linear_in(), for an atom of any kind, without looking inside other atoms.
std::optional<LinearForm> linear_in_atom(Size size, const SizeAtom* atom);

// size == sum of coefficient * indices, where `indices` is a product of atoms that hold index
// symbols (or 1), and no coefficient holds one.
struct IndexGroup {
  Size indices;
  Size coefficient;
};
std::vector<IndexGroup> group_by_indices(Size size);

// A range with the sign that `size` has wherever the index symbols of `position` have values. Their
// extents are positive there, even if one such as n - 2 has no known sign.
Range sign_beside(Size size, Size position);

// A size free of index symbols that is at least `size` for all their values, if one is known.
std::optional<Size> upper_bound(Size size);

int64_t floor_quotient(int64_t a, int64_t b);
int64_t floor_remainder(int64_t a, int64_t b);

Range add_ranges(Range a, Range b);
Range multiply_ranges(Range a, Range b);
Range range_of(AtomKind kind, Range a, Range b);
Range range_of(std::span<const SizeTerm> terms);

// How one notation writes an atom. `bare` is false if the text needs parentheses as a factor.
struct AtomText {
  std::string text;
  bool bare = true;
};
using AtomPrinter = std::function<AtomText(const SizeAtom&)>;
std::string print_size(Size size, const AtomPrinter& print_atom, std::string_view times);
// The same, in parentheses unless it is a single name, number or call.
std::string print_operand(Size size, const AtomPrinter& print_atom, std::string_view times);

}  // namespace graphc
