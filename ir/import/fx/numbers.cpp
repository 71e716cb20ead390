#include "ir/import/fx/numbers.h"

#include <cmath>
#include <map>
#include <string>

#include "core/support/error.h"
#include "ir/ops/resize.h"

namespace graphc::fx {
namespace {

using Ratio = SymbolicFloat::Ratio;

// Python's name of each function, then SymPy's and PyTorch's other names for it.
struct Function {
  std::string_view name;
  size_t operands;  // 0 for any number
  std::string_view synonyms = {};
};

constexpr Function kFunctions[] = {
    {"add", 0, " Add sum iadd "},
    {"mul", 0, " Mul imul "},
    {"min", 0, " Min "},
    {"max", 0, " Max "},
    {"and_", 0, " And BitwiseFn_bitwise_and "},
    {"or_", 0, " Or BitwiseFn_bitwise_or "},
    {"xor", 2},
    {"sub", 2, " isub "},
    {"truediv", 2, " IntTrueDiv FloatTrueDiv Rational "},
    {"floordiv", 2, " FloorDiv CleanDiv "},
    {"ceildiv", 2, " CeilDiv "},
    {"mod", 2, " Mod PythonMod "},
    {"pow", 2, " Pow PowByNatural FloatPow "},
    {"lshift", 2, " LShift "},
    {"rshift", 2, " RShift "},
    {"eq", 2, " Eq Equality "},
    {"ne", 2, " Ne Unequality "},
    {"lt", 2, " Lt StrictLessThan "},
    {"le", 2, " Le LessThan "},
    {"gt", 2, " Gt StrictGreaterThan "},
    {"ge", 2, " Ge GreaterThan "},
    {"ite", 3, " Where "},
    {"not", 1, " Not not_ invert "},
    {"neg", 1},
    {"pos", 1, " Integer Identity "},
    {"abs", 1, " Abs "},
    {"float", 1, " ToFloat "},
    {"trunc", 1, " int TruncToInt "},
    {"floor", 1, " FloorToInt "},
    {"ceil", 1, " CeilToInt ceiling "},
    {"round", 1, " RoundToInt "},
    {"sqrt", 1, " OpaqueUnaryFn_sqrt "},
    {"log", 1, " OpaqueUnaryFn_log "},
    {"log2", 1, " OpaqueUnaryFn_log2 "},
    {"exp", 1, " OpaqueUnaryFn_exp "},
    {"sin", 1, " OpaqueUnaryFn_sin "},
    {"cos", 1, " OpaqueUnaryFn_cos "},
    {"tanh", 1, " OpaqueUnaryFn_tanh "},
};

const Function* find_function(std::string_view name) {
  for (const std::string_view prefix :
       {"operator.", "math.", "builtins.", "torch.sym_", "torch._sym_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  const std::string word = " " + std::string(name) + " ";
  for (const Function& function : kFunctions) {
    if (function.name == name || function.synonyms.find(word) != std::string_view::npos) {
      return &function;
    }
  }
  return nullptr;
}

Size truth(Size value) {
  return Range{0, 1}.contains(value.range().min) && value.range().max <= 1 ? value
                                                                           : 1 - is_equal(value, 0);
}

Size integer_power(Size base, int64_t exponent) {
  constexpr int64_t kLargestExponent = 62;
  if (exponent > kLargestExponent) throw InputError("the power {} is too large", exponent);
  Size result = 1;
  for (int64_t i = 0; i < exponent; ++i) result *= base;
  return result;
}

std::optional<Size> compare_sizes(std::string_view name, Size x, Size y) {
  if (name == "eq") return is_equal(x, y);
  if (name == "ne") return 1 - is_equal(x, y);
  if (name == "lt") return is_less(x, y);
  if (name == "le") return is_less_equal(x, y);
  if (name == "gt") return is_less(y, x);
  if (name == "ge") return is_less_equal(y, x);
  return std::nullopt;
}

std::optional<Size> combine_sizes(std::string_view name, Size x, Size y) {
  if (name == "add") return x + y;
  if (name == "sub") return x - y;
  if (name == "mul") return x * y;
  if (name == "min") return min(x, y);
  if (name == "max") return max(x, y);
  if (name == "floordiv") return floor_div(x, y);
  if (name == "ceildiv") return ceil_div(x, y);
  if (name == "mod") return mod(x, y);
  if (y.constant().value_or(-1) < 0) return std::nullopt;
  if (name == "pow") return integer_power(x, y.value());
  if (name == "lshift") return x * integer_power(2, y.value());
  if (name == "rshift") return floor_div(x, integer_power(2, y.value()));
  return std::nullopt;
}

// The number as a fraction over a power of two. Float arithmetic on two of those rounds nothing
// that a later floor could notice.
std::optional<Ratio> exact_fraction(const Object& number) {
  constexpr int64_t kFinest = 1 << 16;
  if (const auto integer = number.integer()) return Ratio{*integer, 1};
  if (const auto* constant = number.get<double>()) {
    for (int64_t scale = 1; scale <= kFinest && std::abs(*constant) < 1e9; scale *= 2) {
      const double scaled = *constant * static_cast<double>(scale);
      if (scaled == std::floor(scaled)) return Ratio{static_cast<int64_t>(scaled), scale};
    }
    return std::nullopt;
  }
  const std::optional<Ratio>& ratio = number.get<SymbolicFloat>()->ratio;
  const int64_t denominator = ratio ? ratio->denominator.constant().value_or(0) : 0;
  return denominator > 0 && kFinest % denominator == 0 ? ratio : std::nullopt;
}

std::optional<Ratio> combine_ratios(std::string_view name, const Ratio& x, const Ratio& y) {
  const Size left = x.numerator * y.denominator;
  const Size right = y.numerator * x.denominator;
  const Size common = x.denominator * y.denominator;
  if (name == "mul") return Ratio{x.numerator * y.numerator, common};
  if (name == "truediv") return Ratio{left, right};
  if (name == "floordiv") return Ratio{floor_div(left, right), 1};
  if (name == "pow") return std::nullopt;
  const std::optional<Size> numerator = combine_sizes(name, left, right);
  return numerator ? std::optional(Ratio{*numerator, common}) : std::nullopt;
}

std::optional<std::pair<Size, double>> size_times_constant(const Object& size,
                                                           const Object& factor) {
  const std::optional<Ratio> ratio = exact_fraction(size);
  const double constant = factor.constant().value_or(0);
  const bool fits = ratio && ratio->denominator == 1 && provably_less_equal(0, ratio->numerator) &&
                    constant > 1e-9 && constant < 1e9;
  return fits ? std::optional(std::pair(ratio->numerator, constant)) : std::nullopt;
}

class Calculator {
 public:
  Calculator(Builder& b, bool may_read_back) : b_(b), may_read_back_(may_read_back) {}

  Object unary(std::string_view name, const Object& x) {
    if (name == "pos") return x;
    if (name == "neg") return binary("mul", x, Size(-1));
    if (name == "abs") return binary("max", x, unary("neg", x));
    if (name == "not") return binary("eq", x, Size(0));
    if (name == "float") return binary("mul", x, 1.0);
    if (name == "log2") return binary("truediv", unary("log", x), std::log(2.0));
    const Op op = *parse_op(name);
    if (op == Op::kTrunc || op == Op::kFloor || op == Op::kCeil || op == Op::kRound) {
      return rounded(op, x);
    }
    return as_float(b_.unary(op, real(x)), std::nullopt);
  }

  Object binary(std::string_view name, const Object& x, const Object& y) {
    if (name == "and_" || name == "or_" || name == "xor") return logical(name, x, y);
    if (compare_sizes(name, 0, 0)) return compare(name, x, y);
    if (x.integer() && y.integer()) {
      // Only the program's own arithmetic, and not the sizes that the file records.
      if (may_read_back_ && (name == "floordiv" || name == "mod" || name == "truediv")) {
        b_.require(1 - is_equal(*y.integer(), 0), "an integer is divided by zero");
      }
      if (const auto size = combine_sizes(name, *x.integer(), *y.integer())) return *size;
    }
    const auto left = exact_fraction(x);
    const auto right = exact_fraction(y);
    Object result = as_float(combine_reals(name, real(x), real(y)),
                             left && right ? combine_ratios(name, *left, *right) : std::nullopt);
    if (const auto* symbolic = result.get<SymbolicFloat>(); symbolic && name == "mul") {
      const auto product = x.constant() ? size_times_constant(y, x) : size_times_constant(x, y);
      return SymbolicFloat{symbolic->value, symbolic->ratio, product};
    }
    const bool is_integer_power =
        name == "pow" && x.integer() && y.integer() && provably_less_equal(0, *y.integer());
    return is_integer_power ? rounded(Op::kRound, result) : result;
  }

  Object choose(const Object& condition, const Object& x, const Object& y) {
    const Size chosen = *binary("ne", condition, Size(0)).integer();
    if (!x.integer() || !y.integer()) {
      return as_float(b_.select(b_.size_scalar(chosen, DType::kBool), real(x), real(y)), {});
    }
    const Size result = select(chosen, *x.integer(), *y.integer());
    return x.is<Condition>() ? Object(Condition{result}) : Object(result);
  }

 private:
  Value real(const Object& x) { return number_as_tensor(b_, x, DType::kF64); }

  Object as_float(Value value, std::optional<Ratio> ratio) {
    if (const auto known = b_.known_tensor(value)) return known->at(0).as_double();
    return SymbolicFloat{value, ratio};
  }

  Size read(Value x) {
    if (!may_read_back_ && !b_.known_sizes(x)) throw InputError("it is no expression of sizes");
    return b_.read_sizes(x).front();
  }

  Value combine_reals(std::string_view name, Value x, Value y) {
    if (name == "truediv") return b_.div(x, y);
    if (name == "floordiv") return b_.unary(Op::kFloor, b_.div(x, y));
    if (name == "mod") return b_.sub(x, b_.mul(y, b_.unary(Op::kFloor, b_.div(x, y))));
    const std::optional<Op> op = parse_op(name);
    if (!op) throw InputError("graphc cannot compute {} of these numbers", name);
    return b_.binary(*op, x, y);
  }

  Object rounded(Op op, const Object& x) {
    if (x.integer()) return *x.integer();
    const auto* symbolic = x.get<SymbolicFloat>();
    if (symbolic && !symbolic->ratio && symbolic->product &&
        (op == Op::kFloor || op == Op::kTrunc)) {
      const auto [size, factor] = *symbolic->product;
      const Scalar scale = Scalar::from_double(DType::kF64, factor);
      if (may_read_back_) return ops::scaled_size(b_, size, b_.fill(scale));
      if (const auto scaled = ops::scaled_size(size, scale)) return *scaled;
    }
    if (!symbolic || !symbolic->ratio || op == Op::kRound) {
      return read(b_.cast(b_.unary(op, real(x)), DType::kI64));
    }
    const Size down = floor_div(symbolic->ratio->numerator, symbolic->ratio->denominator);
    const Size up = ceil_div(symbolic->ratio->numerator, symbolic->ratio->denominator);
    if (op == Op::kTrunc) return select(is_less(down, 0), up, down);
    return op == Op::kFloor ? down : up;
  }

  Condition compare(std::string_view name, const Object& x, const Object& y) {
    const auto left = exact_fraction(x);
    const auto right = exact_fraction(y);
    if (left && right) {
      return {*compare_sizes(name, left->numerator * right->denominator,
                             right->numerator * left->denominator)};
    }
    static const std::map<std::string_view, Op> kOps = {
        {"eq", Op::kEqual}, {"ne", Op::kNotEqual},  {"lt", Op::kLess},
        {"gt", Op::kLess},  {"le", Op::kLessEqual}, {"ge", Op::kLessEqual}};
    const bool swapped = name.starts_with('g');
    return {read(b_.binary(kOps.at(name), real(swapped ? y : x), real(swapped ? x : y)))};
  }

  Object logical(std::string_view name, const Object& x, const Object& y) {
    if (!x.integer() || !y.integer()) throw InputError("{} takes no floats", name);
    if (!x.is<Condition>() || !y.is<Condition>()) {
      const Op op = name == "xor" ? Op::kXor : name == "or_" ? Op::kOr : Op::kAnd;
      return read(b_.binary(op, b_.size_scalar(*x.integer()), b_.size_scalar(*y.integer())));
    }
    const Size left = truth(*x.integer());
    const Size right = truth(*y.integer());
    if (name == "xor") return Condition{1 - is_equal(left, right)};
    return Condition{name == "or_" ? max(left, right) : min(left, right)};
  }

  Builder& b_;
  bool may_read_back_;
};

}  // namespace

bool is_number_function(std::string_view name) {
  return find_function(name) != nullptr;
}

Object apply_number_function(Builder& b, std::string_view name, const List& operands,
                             bool may_read_back) {
  const Function* function = find_function(name);
  if (!function) throw InputError("graphc does not know the function {}", name);
  const List numbers = flatten(operands);
  if (numbers.empty() || (function->operands != 0 && numbers.size() != function->operands)) {
    throw InputError("{} does not take {} numbers", name, numbers.size());
  }
  for (const Object& number : numbers) {
    if (!number.is_number()) throw InputError("{} takes numbers, not {}", name, number.kind());
  }
  Calculator calculator(b, may_read_back);
  if (function->operands == 1) return calculator.unary(function->name, numbers[0]);
  if (function->operands == 3) return calculator.choose(numbers[0], numbers[1], numbers[2]);
  Object result = numbers[0];
  for (size_t i = 1; i < numbers.size(); ++i) {
    result = calculator.binary(function->name, result, numbers[i]);
  }
  return result;
}

Value number_as_tensor(Builder& b, const Object& number) {
  if (number.is<Condition>()) return number_as_tensor(b, number, DType::kBool);
  return number_as_tensor(b, number, number.is_float() ? DType::kF64 : DType::kI64);
}

Value number_as_tensor(Builder& b, const Object& number, DType dtype) {
  if (const auto* constant = number.get<double>()) return b.fill(dtype, *constant);
  if (const auto* symbolic = number.get<SymbolicFloat>()) return b.cast(symbolic->value, dtype);
  const std::optional<Size> integer = number.integer();
  if (!integer) throw InputError("expected a tensor or a number, not {}", number.kind());
  if (integer->is_constant()) return b.fill(Scalar::from_int(dtype, integer->value()));
  return b.size_scalar(*integer, dtype);
}

Object tensor_as_number(Builder& b, Value x, Range range) {
  x = b.reshape(x, {});
  if (is_float(x.dtype())) {
    if (const auto known = b.known_tensor(x)) return known->at(0).as_double();
    return SymbolicFloat{b.cast(x, DType::kF64), std::nullopt};
  }
  const Size value = b.read_sizes(x, range).front();
  return x.dtype() == DType::kBool ? Object(Condition{value}) : Object(value);
}

}  // namespace graphc::fx
