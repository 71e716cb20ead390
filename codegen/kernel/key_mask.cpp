// A comparison of the key's number with something of the query's has one outcome below some bound,
// and the other from there on. The formula is evaluated with a few such outcomes assumed, and all
// else unknown. If the score is then hidden, so are the keys that have those outcomes.
#include "codegen/kernel/key_mask.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <set>

namespace graphc::kernel {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kHidden = -1e30;
constexpr double kHiddenInHalf = -65504;
// A constant that replaces the score, and is not added to it, needs to be no lower than this.
constexpr double kHiddenConstant = -1e4;
constexpr size_t kMostComparisons = 8;
constexpr size_t kMostTerms = 8;  // as are_positions() in templates/key_range.h allows

std::optional<double> literal_value(const Variable& variable) {
  const auto* literal = std::get_if<Literal>(&variable.definition);
  return literal != nullptr ? std::optional(literal->value.as_double()) : std::nullopt;
}

// Those that the definition names, directly or as symbols.
std::vector<VariableId> inputs_of(const Program& program, const Variable& variable) {
  std::vector<VariableId> inputs;
  const auto& definition = variable.definition;
  if (const auto* compute = std::get_if<Compute>(&definition)) inputs = compute->operands;
  if (const auto* load = std::get_if<Load>(&definition)) inputs = {load->guard};
  if (const auto* index = std::get_if<CheckedIndex>(&definition)) {
    inputs = {index->index, index->guard};
  }
  if (const auto* test = std::get_if<Inside>(&definition)) inputs = {test->coordinate, test->guard};
  std::erase(inputs, kNone);
  for (const Size expression : expressions_in(variable)) {
    for (const Size symbol : expression.symbols()) {
      if (!symbol.index_extent()) continue;
      const auto found = std::ranges::find(program.variables, symbol.name(), &Variable::name);
      if (found != program.variables.end()) inputs.push_back(found - program.variables.begin());
    }
  }
  return inputs;
}

// By variable: whether it, or one behind it, passes the test.
template <typename Test>
std::vector<bool> depends_on(const Program& program, const Test& test) {
  std::vector<bool> depends;
  for (const Variable& variable : program.variables) {
    depends.push_back(test(variable) ||
                      std::ranges::any_of(inputs_of(program, variable),
                                          [&](VariableId input) { return bool{depends[input]}; }));
  }
  return depends;
}

// A value's upper bound. Of an unknown one that is 0, which is close enough beside a mask.
struct Estimate {
  double most = 0;
  bool is_exact = false;

  bool is(double value) const { return is_exact && most == value; }
};

Estimate exactly(double value) {
  return value == value ? Estimate{value, true} : Estimate{};
}

Estimate multiplied(Estimate a, Estimate b) {
  if (a.is(0) || b.is(0)) return exactly(0);
  if (a.is_exact && b.is_exact) return exactly(a.most * b.most);
  if (a.is_exact) std::swap(a, b);
  return b.is_exact && b.most > 0 && b.most < kInfinity ? Estimate{a.most * b.most} : Estimate{};
}

Estimate added(Estimate a, Estimate b) {
  const double sum = a.most + b.most;
  return sum == sum ? Estimate{sum, a.is_exact && b.is_exact} : Estimate{};
}

Estimate estimate(const Compute& compute, DType dtype, const std::vector<Estimate>& known) {
  const Estimate a = known[compute.operands.front()];
  const Estimate b = known[compute.operands[compute.operands.size() > 1 ? 1 : 0]];
  const bool both = a.is_exact && b.is_exact;
  const auto if_both = [&](bool value) { return both ? exactly(value) : Estimate{}; };
  const bool is_truth = dtype == DType::kBool;
  switch (compute.op) {
    case Op::kSelect: {
      const Estimate c = known[compute.operands[2]];
      if (a.is_exact) return a.most != 0 ? b : c;
      return {std::max(b.most, c.most), b.is_exact && c.is(b.most)};
    }
    case Op::kCast:
      if (is_truth) return if_both(a.most != 0);
      return is_float(dtype) || a.is(0) || a.is(1) ? a : Estimate{};
    case Op::kNot: return is_truth ? if_both(a.most == 0) : Estimate{};
    case Op::kAnd:
      if (a.is(0) || b.is(0)) return exactly(0);
      return a.is(1) && b.is(1) ? a : Estimate{};
    case Op::kOr:
      if (is_truth && (a.is(1) || b.is(1))) return exactly(1);
      return a.is(0) && b.is(0) ? a : Estimate{};
    case Op::kEqual: return if_both(a.most == b.most);
    case Op::kNotEqual: return if_both(a.most != b.most);
    case Op::kLess: return if_both(a.most < b.most);
    case Op::kLessEqual: return if_both(a.most <= b.most);
    case Op::kAdd: return added(a, b);
    case Op::kSub: return added(a, b.is_exact ? exactly(-b.most) : Estimate{});
    case Op::kNeg: return a.is_exact ? exactly(-a.most) : Estimate{};
    case Op::kMul: return multiplied(a, b);
    case Op::kDiv:
      return is_float(dtype) && b.is_exact && b.most != 0 ? multiplied(a, exactly(1 / b.most))
                                                          : Estimate{};
    case Op::kMin: return {std::min(a.most, b.most), both};
    case Op::kMax: return {std::max(a.most, b.most), both};
    default: return {};
  }
}

// An integer as slope * key + rest.
struct Line {
  int64_t slope = 0;
  KeyBound rest;
};

Line scaled(Line line, int sign) {
  line.slope *= sign;
  line.rest.size *= sign;
  for (KeyBound::Term& term : line.rest.terms) term.sign *= sign;
  return line;
}

Line operator+(Line a, const Line& b) {
  a.slope += b.slope;
  a.rest.size += b.rest.size;
  a.rest.terms.insert(a.rest.terms.end(), b.rest.terms.begin(), b.rest.terms.end());
  return a;
}

struct Comparison {
  VariableId variable;
  KeyBound bound;
  bool holds_below;
};

class Analysis {
 public:
  Analysis(const Program& score, VariableId logit, Size key) : mask_{score, logit}, key_(key) {}

  KeyMask run() {
    const auto is_half = [](const Variable& variable) { return variable.dtype == DType::kF16; };
    highest_hidden_ = std::ranges::any_of(variables(), is_half) ? kHiddenInHalf : kHidden;
    mask_.hidden_score = static_cast<float>(highest_hidden_);
    has_product_ = depends_on(mask_.program, [](const Variable& variable) {
      return std::holds_alternative<Given>(variable.definition);
    });
    has_key_ = depends_on(mask_.program, [&](const Variable& variable) {
      return std::ranges::any_of(expressions_in(variable),
                                 [&](Size expression) { return expression.mentions(key_); });
    });
    leave_out_products(mask_.result, true);
    statements_ = statements_behind(mask_.program, {mask_.result});
    find_comparisons();
    mask_.before = hidden_end(true);
    mask_.after = hidden_end(false);
    study_loads();
    if (is_finite_ && (mask_.has_bounds() || mask_.is_loaded)) {
      mask_.least_seen_score = static_cast<float>(highest_hidden_ / 2);
    }
    return std::move(mask_);
  }

 private:
  std::vector<Variable>& variables() { return mask_.program.variables; }

  // Goes down through what keeps a low score low, and makes 0 of all else that has a product in it.
  // Nothing is added to a value that `is_score`.
  void leave_out_products(VariableId id, bool is_score) {
    if (!has_product_[id] || !visited_.insert(id).second) return;
    auto* compute = std::get_if<Compute>(&variables()[id].definition);
    if (compute == nullptr || !passes_mask(*compute, variables()[id].dtype)) {
      variables()[id] = {.definition = Literal{Scalar::from_double(DType::kF32, 0)}};
      stand_ins_.push_back(id);
      return;
    }
    is_score = is_score && (compute->op == Op::kSelect || compute->op == Op::kCast);
    for (const VariableId operand : std::vector(compute->operands)) {
      const double constant = literal_value(variables()[operand]).value_or(0);
      if (is_score && constant <= kHiddenConstant && constant > mask_.hidden_score &&
          has_one_reader(operand)) {
        std::get<Literal>(variables()[operand].definition).value =
            Scalar::from_double(variables()[operand].dtype, -kInfinity);
        highest_hidden_ = std::max(highest_hidden_, constant);
        is_finite_ = true;
      }
      leave_out_products(operand, is_score);
    }
  }

  bool has_one_reader(VariableId id) {
    return std::ranges::count_if(variables(), [&](const Variable& variable) {
             return std::ranges::count(inputs_of(mask_.program, variable), id) > 0;
           }) == 1;
  }

  bool passes_mask(const Compute& compute, DType dtype) {
    const auto is_factor = [&](int which) {
      return literal_value(variables()[compute.operands[which]]) > 0;
    };
    switch (compute.op) {
      case Op::kSelect: return !has_product_[compute.operands[0]];
      case Op::kCast: return is_float(dtype) && is_float(variables()[compute.operands[0]].dtype);
      case Op::kAdd:
      case Op::kSub:
      case Op::kMin:
      case Op::kMax: return true;
      case Op::kMul: return is_factor(0) || is_factor(1);
      case Op::kDiv: return is_factor(1);
      default: return false;
    }
  }

  std::optional<Line> line_of(VariableId id) {
    const Variable& variable = variables()[id];
    if (variable.dtype != DType::kI32 && variable.dtype != DType::kI64) return std::nullopt;
    if (const auto number = literal_value(variable)) {
      if (std::abs(*number) > 0x1p27) return std::nullopt;
      return Line{0, {static_cast<int64_t>(*number)}};
    }
    const auto* index = std::get_if<IndexValue>(&variable.definition);
    if (index != nullptr && inputs_of(mask_.program, variable).empty()) {
      const auto form = linear_in(index->expression, key_);
      if (!form || !form->coefficient.is_constant()) return std::nullopt;
      return Line{form->coefficient.value(), {form->rest}};
    }
    if (!has_key_[id]) return Line{0, {0, {{id, 1}}}};
    const auto* compute = std::get_if<Compute>(&variable.definition);
    if (compute == nullptr) return std::nullopt;
    if (compute->op == Op::kCast) return line_of(compute->operands[0]);
    if (compute->op != Op::kAdd && compute->op != Op::kSub) return std::nullopt;
    return combined(*compute, compute->op == Op::kAdd ? 1 : -1);
  }

  std::optional<Line> combined(const Compute& compute, int sign) {
    const auto a = line_of(compute.operands[0]);
    const auto b = a ? line_of(compute.operands[1]) : std::nullopt;
    if (!b || a->rest.terms.size() + b->rest.terms.size() > kMostTerms) return std::nullopt;
    return *a + scaled(*b, sign);
  }

  void find_comparisons() {
    for (const VariableId id : statements_) {
      const auto* compute = std::get_if<Compute>(&variables()[id].definition);
      if (compute == nullptr || (compute->op != Op::kLess && compute->op != Op::kLessEqual))
        continue;
      const auto difference = combined(*compute, -1);
      if (!difference || std::abs(difference->slope) != 1) continue;
      // It holds where this is below 0.
      const Line line = *difference + Line{0, {compute->op == Op::kLess ? 0 : -1}};
      const bool rises = line.slope > 0;
      const Line bound = rises ? scaled(line, -1) : line + Line{0, {1}};
      if (comparisons_.size() < kMostComparisons) comparisons_.push_back({id, bound.rest, rises});
    }
  }

  // Bit i of `assumed` stands for comparison i.
  double highest_score(unsigned assumed, bool below) {
    std::map<VariableId, bool> outcomes;
    for (size_t i = 0; i < comparisons_.size(); ++i) {
      if (assumed >> i & 1)
        outcomes[comparisons_[i].variable] = comparisons_[i].holds_below == below;
    }
    std::vector<Estimate> known;
    for (const Variable& variable : variables()) {
      const auto id = static_cast<VariableId>(known.size());
      Estimate own;
      if (outcomes.contains(id)) {
        own = exactly(outcomes[id]);
      } else if (const auto* compute = std::get_if<Compute>(&variable.definition)) {
        own = estimate(*compute, variable.dtype, known);
      } else if (literal_value(variable) && std::ranges::count(stand_ins_, id) == 0) {
        own = exactly(*literal_value(variable));
      }
      // Integers wrap, which these estimates do not.
      const bool is_sound = is_float(variable.dtype) || own.is(0) || own.is(1);
      known.push_back(is_sound ? own : Estimate{});
    }
    return known[mask_.result].most;
  }

  // Each set is tried after its subsets, and only if none of them was enough.
  HiddenEnd hidden_end(bool below) {
    HiddenEnd end;
    std::vector<unsigned> enough;
    for (unsigned set = 1; set < 1U << comparisons_.size(); ++set) {
      const auto is_subset = [&](unsigned other) { return (other & ~set) == 0; };
      if (std::popcount(set) > 3 || std::ranges::any_of(enough, is_subset)) continue;
      const double score = highest_score(set, below);
      if (score > mask_.hidden_score) continue;
      is_finite_ = is_finite_ || score > -kInfinity;
      enough.push_back(set);
      std::vector<KeyBound>& bounds = end.emplace_back();
      for (size_t i = 0; i < comparisons_.size(); ++i) {
        if (set >> i & 1) bounds.push_back(comparisons_[i].bound);
      }
    }
    return end;
  }

  // A loaded float may be a mask itself. Any other load needs a large constant to act through.
  void study_loads() {
    bool loads_for_key = false;
    bool may_be_finite = false;
    bool may_be_infinite = false;
    for (const VariableId id : statements_) {
      const Variable& variable = variables()[id];
      if (std::holds_alternative<Load>(variable.definition)) {
        loads_for_key = loads_for_key || has_key_[id];
        may_be_finite = may_be_finite || is_float(variable.dtype);
      }
      for (const VariableId input : inputs_of(mask_.program, variable)) {
        const double size = std::abs(literal_value(variables()[input]).value_or(0));
        if (size >= -mask_.hidden_score)
          (size < kInfinity ? may_be_finite : may_be_infinite) = true;
      }
    }
    mask_.is_loaded = loads_for_key && (may_be_finite || may_be_infinite);
    is_finite_ = is_finite_ || (mask_.is_loaded && may_be_finite);
  }

  KeyMask mask_;
  Size key_;
  double highest_hidden_ = kHidden;
  bool is_finite_ = false;
  std::vector<bool> has_product_;
  std::vector<bool> has_key_;
  std::set<VariableId> visited_;
  std::vector<VariableId> stand_ins_;  // for what has a product in it
  std::vector<VariableId> statements_;
  std::vector<Comparison> comparisons_;
};

}  // namespace

KeyMask find_key_mask(const Program& score, VariableId logit, Size key) {
  return key.is_symbol() ? Analysis(score, logit, key).run() : KeyMask{};
}

std::vector<VariableId> statements_behind(const Program& program, std::vector<VariableId> results) {
  std::vector<bool> needed(program.variables.size());
  while (!results.empty()) {
    const VariableId id = results.back();
    results.pop_back();
    if (needed[id]) continue;
    needed[id] = true;
    for (const VariableId input : inputs_of(program, program.variables[id]))
      results.push_back(input);
  }
  for (VariableId id = 0; id < std::ssize(needed); ++id) {
    if (needed[id] && !literal_value(program.variables[id])) results.push_back(id);
  }
  return results;
}

std::vector<Size> expressions_in(const Variable& variable) {
  const auto& definition = variable.definition;
  if (const auto* load = std::get_if<Load>(&definition)) return {load->offset};
  if (const auto* index = std::get_if<IndexValue>(&definition)) return {index->expression};
  if (const auto* named = std::get_if<Coordinate>(&definition)) return {named->expression};
  return {};
}

}  // namespace graphc::kernel
