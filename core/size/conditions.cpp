#include "core/size/conditions.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/size/truth_table.h"
#include "core/support/error.h"

namespace graphc {
namespace {

using namespace truth;

constexpr int kMostSteps = 4000;  // for one text, since a choice repeats parts of the size

struct Formula {
  enum class Kind : uint8_t { kAnd, kOr, kGreater, kAtMost, kLess, kAtLeast, kEqual, kUnequal };
  // Each kind's opposite is its neighbour.
  static constexpr const char* kSigns[] = {"and", "or", ">", "<=", "<", ">=", "==", "!="};

  Kind kind = Kind::kAnd;
  std::vector<Formula> parts;  // with none, kAnd is true and kOr is false
  Size left;
  Size right;

  bool joins() const { return kind == Kind::kAnd || kind == Kind::kOr; }
  bool is_constant() const { return joins() && parts.empty(); }
  const char* sign() const { return kSigns[static_cast<int>(kind)]; }
};
using enum Formula::Kind;

Formula constant(bool holds) {
  return {holds ? kAnd : kOr};
}

Formula negated(Formula formula) {
  formula.kind = static_cast<Formula::Kind>(static_cast<int>(formula.kind) ^ 1);
  for (Formula& part : formula.parts) part = negated(std::move(part));
  return formula;
}

Formula joined(Formula::Kind kind, Formula a, Formula b) {
  Formula whole{kind};
  for (Formula* part : {&a, &b}) {
    if (part->kind == kind) {
      whole.parts.insert(whole.parts.end(), part->parts.begin(), part->parts.end());
    } else if (part->is_constant()) {
      return *part;
    } else {
      whole.parts.push_back(std::move(*part));
    }
  }
  return whole.parts.size() == 1 ? whole.parts[0] : whole;
}

// difference == divisor * (added - subtracted) + constant
struct Sides {
  Size added;
  Size subtracted;
  int64_t divisor = 0;
  int64_t constant = 0;
};

Sides sides_of(Size difference) {
  Sides sides{.constant = constant_term(difference)};
  for (const SizeTerm& term : terms_of(difference)) {
    sides.divisor = std::gcd(sides.divisor, term.coefficient % kUnbounded);
  }
  if (sides.divisor == 0) sides.divisor = 1;
  for (const SizeTerm& term : terms_of(difference)) {
    const Size part = sum_of({{term.coefficient / sides.divisor, term.factors}});
    if (term.coefficient > 0) {
      sides.added += part;
    } else {
      sides.subtracted += -part;
    }
  }
  return sides;
}

class Printer {
 public:
  Formula nonzero(Size size) {
    take_step();
    const Range range = finder_.range(size);
    if (!range.contains(0) || range.min == range.max) return constant(!range.contains(0));
    if (range.min == 0 && as_atom(size) != nullptr) return positive(size);
    return unequal(size);
  }

  std::string text(const Formula& formula) {
    if (formula.is_constant()) return formula.kind == kAnd ? "1" : "0";
    if (!formula.joins()) {
      // Nothing lies below the least value.
      const bool is_exact = formula.kind == kAtMost && formula.right == formula.left.range().min;
      return fmt::format("{} {} {}", operand(formula.left), is_exact ? "==" : formula.sign(),
                         operand(formula.right));
    }
    std::string whole;
    std::vector<Formula> parts = formula.parts;
    while (!parts.empty()) {
      const Formula part = std::move(parts.front());
      parts.erase(parts.begin());
      if (!whole.empty()) whole += fmt::format(" {} ", formula.sign());
      const auto other = std::ranges::find_if(parts, [&](const Formula& each) {
        return formula.kind == kAnd && (encloses(part, each) || encloses(each, part));
      });
      if (other != parts.end()) {
        whole += encloses(part, *other) ? range_text(part, *other) : range_text(*other, part);
        parts.erase(other);
      } else {
        whole += part.joins() ? "(" + text(part) + ")" : text(part);
      }
    }
    return whole;
  }

  AtomText value(Size size) {
    take_step();
    const Tests tests = finder_.comparisons_in(size);
    const std::vector<Choice> choices = choices_of(size, tests);
    if (choices.empty()) {
      return {print_size(
          size, [this](const SizeAtom& atom) { return atom_text(atom); }, "*")};
    }
    if (choices.size() == 1) return value(choices[0].value);
    if (choices.size() == 2 && (choices[0].value == 0 || choices[0].value == 1) &&
        choices[1].value == 1 - choices[0].value) {
      return {text(formula_of(choices[choices[0].value == 1 ? 0 : 1].rows, tests)), false};
    }
    std::string chain;
    for (size_t at = 0; at + 1 < choices.size(); ++at) {
      chain += fmt::format("{} if {} else ", operand(choices[at].value),
                           text(formula_of(choices[at].rows, tests)));
    }
    return {chain + operand(choices.back().value), false};
  }

 private:
  void take_step() {
    if (++steps_ > kMostSteps) throw InputError("the size is too long to be read as conditions");
  }

  // It binds at least as tightly as a sum.
  std::string operand(Size size) {
    const AtomText printed = value(size);
    return printed.bare ? printed.text : "(" + printed.text + ")";
  }

  AtomText atom_text(const SizeAtom& atom) {
    if (finder_.is_comparison(&atom)) return {"(" + text(positive(atom.self)) + ")"};
    const auto factor = [this](Size size) {
      const std::string printed = value(size).text;
      const SizeAtom* inner = as_atom(size);
      const bool is_bare = inner != nullptr ? inner->kind == AtomKind::kSymbol ||
                                                  (is_call(*inner) && !finder_.is_comparison(inner))
                                            : size.is_constant() && size.value() >= 0;
      return is_bare ? printed : "(" + printed + ")";
    };
    switch (atom.kind) {
      case AtomKind::kSymbol: return {atom.name};
      case AtomKind::kFloorDiv: return {factor(atom.a) + "//" + factor(atom.b), false};
      case AtomKind::kMod: return {factor(atom.a) + "%" + factor(atom.b), false};
      default:
        return {fmt::format("{}({}, {})", atom.kind == AtomKind::kMin ? "min" : "max",
                            value(atom.a).text, value(atom.b).text)};
    }
  }

  static bool is_call(const SizeAtom& atom) {
    return atom.kind == AtomKind::kMin || atom.kind == AtomKind::kMax;
  }

  static bool encloses(const Formula& low, const Formula& high) {
    return (low.kind == kGreater || low.kind == kAtLeast) &&
           (high.kind == kLess || high.kind == kAtMost) && low.left == high.left;
  }

  std::string range_text(const Formula& low, const Formula& high) {
    return fmt::format("{} {} {} {} {}", operand(low.right),
                       low.kind == kGreater ? "<" : "<=", operand(high.left), high.sign(),
                       operand(high.right));
  }

  Formula positive(Size size) {
    take_step();
    const Range range = finder_.range(size);
    if (range.min > 0 || range.max <= 0) return constant(range.min > 0);
    const int64_t offset = constant_term(size);
    if (const SizeAtom* atom = as_atom(offset - size); atom != nullptr && is_call(*atom)) {
      return negated(positive(1 - size));
    }
    if (const SizeAtom* atom = as_atom(size - offset); atom != nullptr && is_call(*atom)) {
      if (atom->kind == AtomKind::kMax && offset == 0 && atom->a == -atom->b)
        return unequal(atom->a);
      return joined(atom->kind == AtomKind::kMin ? kAnd : kOr, positive(atom->a + offset),
                    positive(atom->b + offset));
    }
    const Tests tests = finder_.comparisons_in(size);
    if (const auto rows = rows_within({1, kUnbounded}, size, tests))
      return formula_of(*rows, tests);
    const Sides sides = sides_of(size);
    const Size bound = floor_div(-Size(sides.constant), sides.divisor);
    if (sides.added == 0) return {kLess, {}, sides.subtracted, -bound};
    if (sides.subtracted != 0 && bound == -1) return {kAtLeast, {}, sides.added, sides.subtracted};
    return {kGreater, {}, sides.added, sides.subtracted + bound};
  }

  Formula unequal(Size difference) {
    const Tests tests = finder_.tests_in(difference);
    if (const auto zero = rows_within({0, 0}, difference, tests)) return formula_of(~*zero, tests);
    Sides sides = sides_of(difference);
    if (sides.added == 0) sides = sides_of(-difference);
    if (sides.constant % sides.divisor != 0) return constant(true);
    return {kUnequal, {}, sides.added, sides.subtracted - sides.constant / sides.divisor};
  }

  // Splits the tests into independent groups where it can, so that each is named once.
  Formula formula_of(const Table& table, const Tests& tests) {
    take_step();
    if (table.none() || table.all()) return constant(table.all());
    unsigned used = 0;
    for (size_t test = 0; test < tests.size(); ++test) {
      if (given(table, test, false) != given(table, test, true)) used |= 1U << test;
    }
    const int first = std::countr_zero(used);
    const unsigned later = used & (used - 1);
    for (unsigned rest = later; rest != 0; rest = (rest - 1) & later) {
      for (const bool is_and : {true, false}) {
        const Table whole = is_and ? table : ~table;
        const Table a = for_some(whole, rest);
        const Table b = for_some(whole, used & ~rest);
        if ((a & b) != whole) continue;
        const Formula both = joined(kAnd, formula_of(a, tests), formula_of(b, tests));
        return is_and ? both : negated(both);
      }
    }
    const Formula test = positive(tests[first]->self);
    return joined(kOr, joined(kAnd, test, formula_of(given(table, first, true), tests)),
                  joined(kAnd, negated(test), formula_of(given(table, first, false), tests)));
  }

  TestFinder finder_;
  int steps_ = 0;
};

}  // namespace

std::string condition_text(Size condition) try {
  Printer printer;
  return printer.text(printer.nonzero(condition));
} catch (const InputError&) {  // it is too long, or a step overflowed
  return arithmetic_text(condition) + " != 0";
}

std::string stored_condition_text(Size condition) {
  const auto print = [](Size size) {
    TestFinder finder;
    const Range range = finder.range(size);
    const bool is_condition = (range.min >= 0 && range.max <= 1) || finder.holds_comparison(size);
    return is_condition && !size.is_symbol() ? condition_text(size) : arithmetic_text(size);
  };
  const std::span<const Size> symbols = condition.symbols();
  const auto resolve = [&](std::string_view name) {
    return *std::ranges::find(symbols, name, &Size::name);
  };
  try {
    std::string text = print(condition);
    for (int round = 0; round < 3; ++round) {
      std::string again = print(parse_size(text, resolve));
      if (again == text) return text;
      text = std::move(again);
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): reading it overflowed
  }
  return arithmetic_text(condition);
}

std::string Size::to_string() const try {
  return TestFinder().holds_comparison(*this) ? Printer().value(*this).text
                                              : arithmetic_text(*this);
} catch (const InputError&) {
  return arithmetic_text(*this);
}

}  // namespace graphc
