// Nested scopes, and branches. Values from outside become parameters as a body first uses them.
#include <algorithm>
#include <array>

#include "core/size/interner.h"
#include "core/support/limits.h"
#include "ir/builder/shape_error.h"
#include "ir/builder/state.h"
#include "ir/copier.h"

namespace graphc {
namespace {

using Sides = std::array<Size, 2>;

// A choice between two sizes is as long as both and once more the second, so it would double with
// each level of nested branches. Past this length it gets a symbol.
constexpr int64_t kLongestChosenSize = 256;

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

// The size that an `if` gives as a formula, if there is one. A value that a loop carries has none,
// since a branch that gave it under another size would have to copy it.
std::optional<Size> chosen_size(const Builder& b, Size condition, const Sides& sides,
                                const std::unordered_set<Size>& changing) {
  if (!b.is_in_scope(sides[0]) || !b.is_in_scope(sides[1])) return std::nullopt;
  if (sides[0] == sides[1]) return sides[0];
  const Size size = select(condition, sides[0], sides[1]);
  const auto changes = [&](Size symbol) { return changing.contains(symbol); };
  if (std::ranges::any_of(sides[0].symbols(), changes) ||
      std::ranges::any_of(sides[1].symbols(), changes) ||
      operation_count(size) > kLongestChosenSize) {
    return std::nullopt;
  }
  return size;
}

// The results of a branch that is never taken, for which the other one gives `results`.
std::vector<Value> stand_ins(Builder& b, const std::vector<Value>& results) {
  std::vector<Value> values;
  for (const Value result : results) {
    Shape shape = result.shape();
    for (Size& size : shape) size = b.is_in_scope(size) ? size : 0;
    values.push_back(b.fill(result.dtype(), 0, std::move(shape)));
  }
  return values;
}

}  // namespace

std::vector<Value> results_of(const Node& node) {
  std::vector<Value> values;
  values.reserve(node.types.size());
  for (int result = 0; result < std::ssize(node.types); ++result) {
    values.push_back(node.value(result));
  }
  return values;
}

Builder::Entered::Entered(Builder& builder, Scope& scope)
    : builder_(builder), site_(builder.site_) {
  limits::kNesting.check(builder.scopes_.size());
  builder.facts_->nested.push_back(scope.function);
  builder.scopes_.push_back(&scope);
}

Builder::Entered::~Entered() {
  builder_.scopes_.pop_back();
  builder_.site_ = std::move(site_);
}

FunctionRef Builder::Scope::as_branch(const std::vector<Value>& operands) const {
  FunctionCopier copier(*function);
  for (const Value operand : operands) {
    const Node& parameter = copier.target().append(
        {Op::kParameter, {}, {operand.type()}, attr::Parameter{0, "captured"}});
    const auto used = captures.find(operand);
    if (used != captures.end()) copier.redirect(*used->second.node, parameter.value());
  }
  copier.copy_rest();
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

std::vector<Value> Builder::if_else(Size condition, const Branch& then_branch,
                                    const Branch& else_branch) {
  if (condition.is_constant()) return condition != 0 ? then_branch() : else_branch();
  condition = 1 - is_equal(condition, 0);
  std::array<Scope, 2> scopes = {Scope("then"), Scope("else")};
  std::array<std::vector<Value>, 2> results;
  std::optional<size_t> failed;
  for (const size_t side : {0, 1}) {
    try {
      const Entered entered(*this, scopes[side]);
      results[side] = side == 0 ? then_branch() : else_branch();
    } catch (const ShapeError& error) {
      if (failed) throw;
      failed = side;
      require(side == 0 ? 1 - condition : condition,
              fmt::format("the branch that this run takes cannot run at the shapes that the model "
                          "was compiled for: {}",
                          error.what()));
    }
  }
  if (failed) {
    scopes[*failed] = Scope(*failed == 0 ? "then" : "else");
    const Entered entered(*this, scopes[*failed]);
    results[*failed] = stand_ins(*this, results[1 - *failed]);
  }
  require_like_results(results[0], results[1]);

  std::vector<Type> types;
  std::vector<Size> binds;
  std::vector<Sides> bound_sides;
  for (size_t which = 0; which < results[0].size(); ++which) {
    Type& type = types.emplace_back(results[0][which].type());
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Sides sides = {type.shape[axis], results[1][which].size(axis)};
      if (const std::optional<Size> size = chosen_size(*this, condition, sides, facts_->changing)) {
        type.shape[axis] = *size;
        continue;
      }
      const auto position = std::ranges::find(bound_sides, sides) - bound_sides.begin();
      if (position == std::ssize(binds)) {
        bound_sides.push_back(sides);
        facts_->changing.insert(binds.emplace_back(fresh_symbol("u")));
      }
      type.shape[axis] = binds[position];
    }
  }

  for (const size_t side : {0, 1}) {
    const Entered entered(*this, scopes[side]);
    for (size_t which = 0; which < types.size(); ++which) {
      Value& result = results[side][which];
      Shape shape = types[which].shape;
      for (int axis = 0; axis < result.rank(); ++axis) {
        if (std::ranges::count(binds, shape[axis]) > 0) shape[axis] = result.size(axis);
      }
      result = with_sizes(result, shape);
    }
    close(scopes[side], results[side]);
  }
  // Both branches take the same operands, so each is rebuilt over the union of the captures.
  std::vector<Value> operands = scopes[0].captured;
  for (const Value value : scopes[1].captured) {
    if (!scopes[0].captures.contains(value)) operands.push_back(value);
  }
  attr::If choice{condition, scopes[0].as_branch(operands), scopes[1].as_branch(operands),
                  std::move(binds)};
  return results_of(append(Op::kIf, std::move(operands), std::move(types), std::move(choice)));
}

}  // namespace graphc
