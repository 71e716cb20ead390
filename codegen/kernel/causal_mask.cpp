#include "codegen/kernel/causal_mask.h"

#include <algorithm>
#include <limits>

namespace graphc::kernel {
namespace {

using Bound = std::optional<Size>;

// What is known of a variable from some key on.
struct Facts {
  std::optional<Size> value;  // of an integer that follows from the indices
  Bound false_from;
  Bound true_from;
  Bound masked_from;
  bool always_masked = false;
};

Bound earlier(const Bound& a, const Bound& b) {
  return a && b ? min(*a, *b) : a ? a : b;
}

class Analysis {
 public:
  Analysis(const Program& program, Size query, Size key) : query_(query), key_(key) {
    for (const Variable& variable : program.variables) facts_.push_back(study(variable));
  }

  const Facts& operator[](VariableId id) const { return facts_[id]; }

 private:
  // Where `difference` >= 0 starts to hold.
  Bound reaches_zero(Size difference) const {
    const Size bound = key_ - difference;
    const auto is_local = [&](Size symbol) {
      return symbol.index_extent() && symbol != query_ && symbol.name() != "batch";
    };
    if (std::ranges::any_of(bound.symbols(), is_local)) return std::nullopt;
    if (!query_.is_symbol()) return bound;
    const auto form = linear_in(bound, query_);
    return form && provably_less_equal(0, form->coefficient) ? Bound(bound) : std::nullopt;
  }

  Facts study(const Variable& variable) const {
    if (const auto* index = std::get_if<IndexValue>(&variable.definition)) {
      return {index->expression};
    }
    if (const auto* literal = std::get_if<Literal>(&variable.definition)) {
      const double number = literal->value.as_double();
      const bool is_offset = variable.dtype == DType::kI64 && std::abs(number) < 0x1p31;
      return {.value = is_offset ? Bound(literal->value.as_int()) : std::nullopt,
              .always_masked = number == -std::numeric_limits<double>::infinity()};
    }
    const auto* compute = std::get_if<Compute>(&variable.definition);
    return compute != nullptr ? study(*compute, variable.dtype) : Facts{};
  }

  Facts study(const Compute& compute, DType dtype) const {
    const Facts& a = facts_[compute.operands.front()];
    const Facts& b = facts_[compute.operands[compute.operands.size() > 1 ? 1 : 0]];
    const bool integers = a.value && b.value;
    switch (compute.op) {
      case Op::kAdd:
        if (integers) return {*a.value + *b.value};
        return {.masked_from = earlier(a.masked_from, b.masked_from)};
      case Op::kSub: return integers ? Facts{*a.value - *b.value} : Facts{};
      case Op::kLess:
      case Op::kLessEqual: {
        if (!integers) return {};
        const Size slack = *b.value - *a.value - (compute.op == Op::kLess ? 1 : 0);
        return {.false_from = reaches_zero(-slack - 1), .true_from = reaches_zero(slack)};
      }
      case Op::kNot: return {.false_from = a.true_from, .true_from = a.false_from};
      case Op::kAnd: return {.false_from = earlier(a.false_from, b.false_from)};
      case Op::kOr: return {.true_from = earlier(a.true_from, b.true_from)};
      case Op::kCast: return is_float(dtype) ? Facts{.masked_from = a.masked_from} : Facts{};
      case Op::kSelect: {
        const Facts& otherwise = facts_[compute.operands[2]];
        if (b.always_masked) return {.masked_from = earlier(a.true_from, otherwise.masked_from)};
        if (otherwise.always_masked) return {.masked_from = earlier(a.false_from, b.masked_from)};
        return {};
      }
      default: return {};
    }
  }

  Size query_;
  Size key_;
  std::vector<Facts> facts_;
};

}  // namespace

std::optional<Size> first_masked_key(const Program& program, VariableId logit, Size query,
                                     Size key) {
  if (!key.is_symbol()) return std::nullopt;
  return Analysis(program, query, key)[logit].masked_from;
}

}  // namespace graphc::kernel
