// Branches and loops. Values from outside become parameters as a body first uses them.
#include <algorithm>
#include <array>

#include "core/size/interner.h"
#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/builder/state.h"
#include "ir/copier.h"

namespace graphc {
namespace {

std::vector<Value> results_of(const Node& node) {
  std::vector<Value> values;
  values.reserve(node.types.size());
  for (int result = 0; result < std::ssize(node.types); ++result) {
    values.push_back(node.value(result));
  }
  return values;
}

// The symbols that a body binds, which no shape outside it may mention.
std::unordered_set<Size> symbols_read_in(const Function& body) {
  std::unordered_set<Size> symbols;
  for (const auto& node : body.nodes()) {
    if (node->op == Op::kReadSize) symbols.insert(node->get<attr::ReadSize>().symbol);
  }
  return symbols;
}

bool mentions_any(Size size, const std::unordered_set<Size>& symbols) {
  return std::ranges::any_of(size.symbols(), [&](Size s) { return symbols.contains(s); });
}

void require_outer_sizes(const Shape& shape, const Function& body, Size counter) {
  std::unordered_set<Size> inner = symbols_read_in(body);
  inner.insert(counter);
  if (std::ranges::none_of(shape, [&](Size size) { return mentions_any(size, inner); })) return;
  throw InputError(
      "a result of shape {} gets its size inside a loop, which graphc cannot plan memory for; give "
      "it a size that is known before, padding if need be",
      to_string(shape));
}

// The routines, such as a suppression, that a branch runs to learn its sizes. They cost too much to
// run twice, and the scope around it can hold those whose own sizes it knows.
std::vector<Value> routines_behind_reads(const Function& branch,
                                         const std::unordered_set<Size>& inner_symbols) {
  const auto is_known = [&](Size size) {
    return size.range().min >= 0 && !mentions_any(size, inner_symbols);
  };
  std::vector<Value> routines;
  std::vector<bool> is_needed(branch.nodes().size());
  for (size_t id = is_needed.size(); id-- > 0;) {
    const Node& node = *branch.nodes()[id];
    if (!is_needed[id] && node.op != Op::kReadSize) continue;
    if (node.kind() == OpKind::kStandalone && std::ranges::all_of(node.type().shape, is_known)) {
      routines.push_back(node.value());
      continue;
    }
    for (const Value operand : node.operands) is_needed[operand.node->id] = true;
  }
  return routines;
}

// A choice between two sizes is as long as both and once more the second, so it would double with
// each level of nested branches. Past this length, measuring it is cheaper.
constexpr int64_t kLongestChosenSize = 256;

// A size that the branches work out for the scope around them.
struct Measurement {
  Size symbol;
  std::array<Size, 2> sides;
};

void require_like_results(const std::vector<Value>& first, const std::vector<Value>& second) {
  if (first.size() != second.size()) {
    throw InputError("the branches give {} and {} results", first.size(), second.size());
  }
  for (size_t which = 0; which < first.size(); ++which) {
    const Type& type = first[which].type();
    const Type& other = second[which].type();
    if (type.dtype == other.dtype && type.rank() == other.rank()) continue;
    throw InputError(
        "the branches give {} and {}, but must agree in type and rank; fixing the sizes that the "
        "condition depends on with --shape or --dim removes the branch",
        type.to_string(), other.to_string());
  }
}

// The types of an `if`'s results. A size that no formula outside the branches can give gets a
// symbol and an entry in `measurements`.
std::vector<Type> chosen_types(Builder& b, Size condition,
                               const std::array<std::vector<Value>, 2>& results,
                               const std::unordered_set<Size>& inner_symbols,
                               std::vector<Measurement>& measurements) {
  const auto chosen = [&](const std::array<Size, 2>& sides) {
    if (!mentions_any(sides[0], inner_symbols) && !mentions_any(sides[1], inner_symbols)) {
      const Size size = select(condition, sides[0], sides[1]);
      if (sides[0] == sides[1] || operation_count(size) <= kLongestChosenSize) return size;
    }
    const auto known = std::ranges::find(measurements, sides, &Measurement::sides);
    if (known != measurements.end()) return known->symbol;
    measurements.push_back({b.fresh_symbol("u"), sides});
    return measurements.back().symbol;
  };
  std::vector<Type> types;
  for (size_t which = 0; which < results[0].size(); ++which) {
    Type& type = types.emplace_back(results[0][which].type());
    for (int axis = 0; axis < type.rank(); ++axis) {
      type.shape[axis] = chosen({type.shape[axis], results[1][which].size(axis)});
    }
  }
  return types;
}

}  // namespace

// Makes a scope the innermost one while it lives.
class Builder::Entered {
 public:
  Entered(Builder& builder, Scope& scope) : builder_(builder), site_(builder.site_) {
    limits::kNesting.check(builder.scopes_.size());
    builder.facts_->nested.push_back(scope.function);
    builder.scopes_.push_back(&scope);
  }
  ~Entered() {
    builder_.scopes_.pop_back();
    builder_.site_ = std::move(site_);
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;

 private:
  Builder& builder_;
  BuildSite site_;
};

FunctionRef Builder::Scope::as_branch(const std::vector<Value>& operands, bool is_measured) const {
  FunctionCopier copier(*function);
  for (const Value operand : operands) {
    const Node& parameter = copier.target().append(
        {Op::kParameter, {}, {operand.type()}, attr::Parameter{0, "captured"}});
    const auto used = captures.find(operand);
    if (used != captures.end()) copier.redirect(*used->second.node, parameter.value());
  }
  for (const auto& [node, parameter] : handed_over) {
    copier.redirect(*node, copier.copies_of({parameter})[0]);
  }
  for (const auto& node : function->nodes()) {
    if (copier.has_copied(*node) || (is_measured && measuring.contains(node.get()))) continue;
    copier.copy(*node);
  }
  return copier.finish();
}

Value Builder::capture(Value value) {
  GRAPHC_CHECK(value.node != nullptr, "an operand is missing");
  size_t owner = scopes_.size() - 1;
  while (!scopes_[owner]->owns(value)) {
    GRAPHC_CHECK(owner-- > 0, "a value is used outside the function that defines it");
  }
  for (Scope* scope : std::span(scopes_).subspan(owner + 1)) {
    Value& inner = scope->captures[value];
    if (!inner && value.node->kind() == OpKind::kLeaf && !value.is(Op::kParameter)) {
      inner = scope->function->append(*value.node).value();
    } else if (!inner) {
      inner = scope->add_parameter("captured", value.type());
      scope->captured.push_back(value);
    }
    value = inner;
  }
  return value;
}

FunctionRef Builder::close(Scope& scope, std::vector<Value> results) {
  for (Value& result : results) result = capture(result);
  scope.function->set_results(std::move(results));
  return scope.function;
}

// Memory is planned from sizes that are known outside a branch. Where only a branch knows them, a
// first `if` gives just those sizes, and a second the results. The first also hands out what any
// `if` inside it has measured, so the second measures nothing again, and nesting doubles nothing.
std::vector<Value> Builder::if_else(Size condition, const Branch& then_branch,
                                    const Branch& else_branch) {
  if (condition.is_constant()) return condition != 0 ? then_branch() : else_branch();
  condition = 1 - is_equal(condition, 0);
  std::array<Scope, 2> scopes = {Scope("then"), Scope("else")};
  std::array<std::vector<Value>, 2> results;
  std::unordered_set<Size> inner_symbols;
  for (const size_t side : {0, 1}) {
    const Entered entered(*this, scopes[side]);
    results[side] = side == 0 ? then_branch() : else_branch();
    inner_symbols.merge(symbols_read_in(*scopes[side].function));
  }
  require_like_results(results[0], results[1]);
  std::vector<Measurement> measurements;
  const std::vector<Type> types =
      chosen_types(*this, condition, results, inner_symbols, measurements);

  // Both branches take the same operands, so each is rebuilt over the union of the captures.
  const auto append_if = [&](std::vector<Type> given, bool is_measured,
                             const auto& results_of_side) {
    for (const size_t side : {0, 1}) {
      const Entered entered(*this, scopes[side]);
      close(scopes[side], results_of_side(side));
    }
    std::vector<Value> operands = scopes[0].captured;
    for (const Value value : scopes[1].captured) {
      if (!scopes[0].captures.contains(value)) operands.push_back(value);
    }
    attr::If choice{condition, scopes[0].as_branch(operands, is_measured),
                    scopes[1].as_branch(operands, is_measured)};
    return &append(Op::kIf, std::move(operands), std::move(given), std::move(choice));
  };

  const bool measures = !measurements.empty() || scopes_.size() > 1;
  for (size_t side = 0; measures && side < 2; ++side) {
    for (const auto& node : scopes[side].function->nodes()) {
      if (node->op != Op::kReadSize || !scopes[side].measuring.contains(node.get())) continue;
      const Size symbol = node->get<attr::ReadSize>().symbol;
      measurements.push_back({symbol, {side == 0 ? symbol : 0, side == 1 ? symbol : 0}});
    }
  }
  if (!measurements.empty()) {
    // A branch around this one may drop the first `if`, so only the outermost hands over tensors.
    std::vector<Type> given = {{DType::kI64, {std::ssize(measurements)}}};
    std::vector<std::pair<size_t, Value>> routines;
    for (size_t side = 0; scopes_.size() == 1 && side < 2; ++side) {
      for (const Value routine : routines_behind_reads(*scopes[side].function, inner_symbols)) {
        routines.emplace_back(side, routine);
        given.push_back(routine.type());
      }
    }
    const Node* sizes = append_if(std::move(given), false, [&](size_t side) {
      Shape own;
      for (const Measurement& measurement : measurements) own.push_back(measurement.sides[side]);
      std::vector<Value> values = {size_vector(own)};
      for (const auto& [owner, routine] : routines) {
        values.push_back(owner == side ? routine : fill(routine.dtype(), 0, routine.shape()));
      }
      return values;
    });
    for (int result = 1; const auto& [side, routine] : routines) {
      const Entered entered(*this, scopes[side]);
      scopes[side].handed_over[routine.node] = capture(sizes->value(result++));
    }
    scopes_.back()->measuring.insert(sizes);
    for (int64_t position = 0; position < std::ssize(measurements); ++position) {
      const attr::ReadSize read{measurements[position].symbol, position, "a size in a branch"};
      scopes_.back()->measuring.insert(&append(Op::kReadSize, {sizes->value()}, {}, read));
    }
  }
  return results_of(*append_if(types, !measurements.empty(), [&](size_t side) {
    for (size_t which = 0; which < types.size(); ++which) {
      results[side][which] = with_sizes(results[side][which], types[which].shape);
    }
    return results[side];
  }));
}

class Builder::Loop {
 public:
  static std::vector<Value> build(Builder& b, Op op, const std::vector<Value>& carried,
                                  const LoopBody& body, Size counter, Size count) {
    Scope scope("body");
    std::vector<Type> types;
    {
      const Entered entered(b, scope);
      std::vector<Value> current;
      current.reserve(carried.size());
      for (const Value value : carried) {
        current.push_back(scope.add_parameter("carried", types.emplace_back(value.type())));
      }
      const BuildSite loop_site = b.site_;
      std::vector<Value> results = body(current);
      b.site_ = loop_site;
      if (results.size() < carried.size() ||
          (op == Op::kWhile && results.size() > carried.size())) {
        throw InputError("a loop carries {} values, but its body gives {}", carried.size(),
                         results.size());
      }
      for (size_t which = 0; which < carried.size(); ++which) {
        const Type& next = results[which].type();
        Size same = next.dtype == types[which].dtype && next.rank() == types[which].rank() ? 1 : 0;
        for (int axis = 0; same != 0 && axis < next.rank(); ++axis) {
          same *= is_equal(next.shape[axis], types[which].shape[axis]);
        }
        b.require(same, fmt::format("a loop's value changes from {} to {}, and graphc needs it to "
                                    "keep its type; carry a buffer of the final size instead",
                                    types[which].to_string(), next.to_string()));
        results[which] = b.with_sizes(results[which], types[which].shape);
      }
      for (const Value stacked : std::span(results).subspan(carried.size())) {
        require_outer_sizes(stacked.shape(), *scope.function, counter);
        Shape& shape = types.emplace_back(stacked.type()).shape;
        shape.insert(shape.begin(), count);
      }
      b.close(scope, std::move(results));
    }
    std::vector<Value> operands = carried;
    operands.insert(operands.end(), scope.captured.begin(), scope.captured.end());
    const auto carried_count = static_cast<int>(carried.size());
    Attributes attributes = attr::While{carried_count, scope.function};
    if (op == Op::kFor) attributes = attr::For{carried_count, counter, count, scope.function};
    return results_of(b.append(op, std::move(operands), std::move(types), std::move(attributes)));
  }
};

std::vector<Value> Builder::while_loop(const std::vector<Value>& carried, const LoopBody& body,
                                       Value /*most_turns*/) {
  if (carried.empty() || carried[0].type() != Type{DType::kBool, {}}) {
    throw InputError("a loop's condition must be a bool scalar");
  }
  return Loop::build(*this, Op::kWhile, carried, body, 0, 0);
}

std::vector<Value> Builder::for_loop(Size count, const std::vector<Value>& carried,
                                     const CountedBody& body, bool /*may_resize*/) {
  // Such as a recurrent cell, which a traced loop calls once for each of its steps.
  if (count == 1) {
    std::vector<Value> results = body(0, carried);
    for (size_t i = carried.size(); i < results.size(); ++i) results[i] = unsqueeze(results[i], 0);
    return results;
  }
  const Size counter = fresh_symbol("step");
  return Loop::build(
      *this, Op::kFor, carried,
      [&](const std::vector<Value>& current) { return body(counter, current); }, counter,
      graphc::max(count, 0));
}

}  // namespace graphc
