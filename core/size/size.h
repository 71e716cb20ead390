// Symbolic integers: tensor sizes, and the index arithmetic of views and kernels.
//
// A Size is a polynomial over symbols, floor divisions, remainders, minima and maxima. It is kept
// canonical and interned, so equal expressions compare equal in constant time. Sizes are cheap to
// copy and safe to use from any thread. Arithmetic that overflows 64 bits throws InputError.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace graphc {

inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

// Inclusive. -kUnbounded and kUnbounded stand for the infinities.
struct Range {
  int64_t min = -kUnbounded;
  int64_t max = kUnbounded;

  bool contains(int64_t value) const {
    return (min == -kUnbounded || min <= value) && value <= max;
  }
  bool operator==(const Range&) const = default;
};

struct SizePolynomial;
class Size;

}  // namespace graphc

template <>
struct std::hash<graphc::Size> {
  size_t operator()(const graphc::Size& size) const noexcept;
};

namespace graphc {

using SizeBindings = std::unordered_map<Size, int64_t>;   // symbol -> value
using SizeSubstitution = std::unordered_map<Size, Size>;  // symbol -> expression

class Size {
 public:
  Size(int64_t value = 0) : constant_(value) {}
  Size(int value) : constant_(value) {}

  // Name and range together are a symbol's identity. The name must be a C identifier.
  static Size symbol(std::string_view name, Range range = {0, kUnbounded});
  // A symbol that counts from 0 up to `extent`, exclusive. It is 0 if the extent is at most 1.
  static Size index(std::string_view name, Size extent);

  bool is_constant() const { return polynomial_ == nullptr; }
  std::optional<int64_t> constant() const;
  // The value of a size that must be constant.
  int64_t value() const;
  Range range() const;

  bool is_symbol() const;
  const std::string& name() const;           // of a symbol
  std::optional<Size> index_extent() const;  // of a symbol made by index()
  // The distinct symbols in the expression, in a canonical order.
  std::span<const Size> symbols() const;
  bool mentions(Size symbol) const;

  // Replaces all the given symbols at once, in the extents of indices too, and simplifies.
  Size substitute(const SizeSubstitution& substitution) const;
  // Every symbol must be bound. A division or remainder by zero gives 0.
  int64_t evaluate(const SizeBindings& bindings) const;

  // Such as "2*n + min(m, 4)//2". parse_size reads it back.
  std::string to_string() const;

  // Equal as expressions. Sizes that differ here may still be equal at run time.
  bool operator==(const Size&) const = default;

 private:
  friend struct SizeAccess;
  friend struct std::hash<Size>;

  const SizePolynomial* polynomial_ = nullptr;  // every term but the constant one
  int64_t constant_ = 0;
};

Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator-(Size a);
Size operator*(Size a, Size b);
inline Size& operator+=(Size& a, Size b) {
  return a = a + b;
}
inline Size& operator*=(Size& a, Size b) {
  return a = a * b;
}

// As in Python: the quotient is floored, and the remainder has the divisor's sign.
Size floor_div(Size a, Size b);
Size mod(Size a, Size b);
Size ceil_div(Size a, Size b);
Size min(Size a, Size b);
Size max(Size a, Size b);

// Conditions are sizes that are 1 or 0: multiply for "and", subtract from 1 for "not".
Size is_less(Size a, Size b);
Size is_less_equal(Size a, Size b);
Size is_equal(Size a, Size b);
Size select(Size condition, Size if_true, Size if_false);

// False means "not known", never "known to be false".
bool provably_less_equal(Size a, Size b);
bool provably_less(Size a, Size b);
// The quotient, if `b` divides `a` as a polynomial.
std::optional<Size> exact_quotient(Size a, Size b);

// expression == coefficient * symbol + rest, where neither part mentions the symbol.
struct LinearForm {
  Size coefficient;
  Size rest;
};
std::optional<LinearForm> linear_in(Size expression, Size symbol);

// Undoes splits into quotient and remainder: 4*(i//4) + i%4 becomes i.
Size recombine(Size size);

// A guess at the value, for choosing among schedules that are all correct.
int64_t typical_value(Size size);

// Reads + - * // % min() max() and parentheses. `resolve` gives a name's symbol, or throws.
Size parse_size(std::string_view text, const std::function<Size(std::string_view)>& resolve);

using Shape = std::vector<Size>;

Size product(std::span<const Size> sizes);
std::optional<std::vector<int64_t>> constant_sizes(std::span<const Size> sizes);
std::vector<int64_t> evaluate(std::span<const Size> sizes, const SizeBindings& bindings);
std::string to_string(std::span<const Size> shape);  // "[batch, 4]"

}  // namespace graphc
