// Branches and loops. Values from outside become parameters as a body first uses them.
#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/limits.h"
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

// A shape that leaves a body may only mention symbols that are bound outside it.
void require_outer_sizes(const Shape& shape, const Function& body, Size counter) {
  std::vector<Size> inner = {counter};
  for (const auto& node : body.nodes()) {
    if (node->op == Op::kReadSize) inner.push_back(node->get<attr::ReadSize>().symbol);
  }
  for (const Size size : shape) {
    if (std::any_of(inner.begin(), inner.end(), [&](Size s) { return size.mentions(s); })) {
      throw InputError(
          "a result of shape {} gets its size inside a branch or loop, which graphc cannot plan "
          "memory for; give it a size that is known before, padding if need be",
          to_string(shape));
    }
  }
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
  for (const size_t side : {0, 1}) {
    const Entered entered(*this, scopes[side]);
    results[side] = side == 0 ? then_branch() : else_branch();
  }
  if (results[0].size() != results[1].size()) {
    throw InputError("the branches give {} and {} results", results[0].size(), results[1].size());
  }

  std::vector<Type> types;
  for (size_t which = 0; which < results[0].size(); ++which) {
    Type& type = types.emplace_back(results[0][which].type());
    const Type& other = results[1][which].type();
    if (type.dtype != other.dtype || type.rank() != other.rank()) {
      throw InputError(
          "the branches give {} and {}, but must agree in type and rank; fixing the sizes that the "
          "condition depends on with --shape or --dim removes the branch",
          type.to_string(), other.to_string());
    }
    require_outer_sizes(type.shape, *scopes[0].function, 0);
    require_outer_sizes(other.shape, *scopes[1].function, 0);
    for (int axis = 0; axis < type.rank(); ++axis) {
      type.shape[axis] = graphc::select(condition, type.shape[axis], other.shape[axis]);
    }
  }
  for (const size_t side : {0, 1}) {
    const Entered entered(*this, scopes[side]);
    for (size_t which = 0; which < types.size(); ++which) {
      results[side][which] = with_sizes(results[side][which], types[which].shape);
    }
    close(scopes[side], results[side]);
  }

  // Both branches take the same operands, so each is rebuilt over the union of the captures.
  std::vector<Value> operands = scopes[0].captured;
  for (const Value value : scopes[1].captured) {
    if (!scopes[0].captures.contains(value)) operands.push_back(value);
  }
  std::array<FunctionRef, 2> branches;
  for (const size_t side : {0, 1}) {
    FunctionCopier copier(*scopes[side].function);
    for (const Value operand : operands) {
      const Node& parameter = copier.target().append(
          {Op::kParameter, {}, {operand.type()}, attr::Parameter{0, "captured"}});
      const auto used = scopes[side].captures.find(operand);
      if (used != scopes[side].captures.end())
        copier.redirect(*used->second.node, parameter.value());
    }
    copier.copy_rest();
    branches[side] = copier.finish();
  }
  return results_of(append(Op::kIf, std::move(operands), std::move(types),
                           attr::If{condition, branches[0], branches[1]}));
}

std::vector<Value> Builder::build_loop(Op op, const std::vector<Value>& carried,
                                       const LoopBody& body, Size counter, Size count) {
  Scope scope("body");
  std::vector<Type> types;
  {
    const Entered entered(*this, scope);
    std::vector<Value> current;
    current.reserve(carried.size());
    for (const Value value : carried) {
      current.push_back(scope.add_parameter("carried", types.emplace_back(value.type())));
    }
    const BuildSite loop_site = site_;
    std::vector<Value> results = body(current);
    site_ = loop_site;
    if (results.size() < carried.size() || (op == Op::kWhile && results.size() > carried.size())) {
      throw InputError("a loop carries {} values, but its body gives {}", carried.size(),
                       results.size());
    }
    for (size_t which = 0; which < carried.size(); ++which) {
      const Type& next = results[which].type();
      Size same = next.dtype == types[which].dtype && next.rank() == types[which].rank() ? 1 : 0;
      for (int axis = 0; same != 0 && axis < next.rank(); ++axis) {
        same *= is_equal(next.shape[axis], types[which].shape[axis]);
      }
      require(same, fmt::format("a loop's value changes from {} to {}, and graphc needs it to "
                                "keep its type; carry a buffer of the final size instead",
                                types[which].to_string(), next.to_string()));
      results[which] = with_sizes(results[which], types[which].shape);
    }
    for (const Value stacked : std::span(results).subspan(carried.size())) {
      require_outer_sizes(stacked.shape(), *scope.function, counter);
      Shape& shape = types.emplace_back(stacked.type()).shape;
      shape.insert(shape.begin(), count);
    }
    close(scope, std::move(results));
  }
  std::vector<Value> operands = carried;
  operands.insert(operands.end(), scope.captured.begin(), scope.captured.end());
  const auto carried_count = static_cast<int>(carried.size());
  Attributes attributes = attr::While{carried_count, scope.function};
  if (op == Op::kFor) attributes = attr::For{carried_count, counter, count, scope.function};
  return results_of(append(op, std::move(operands), std::move(types), std::move(attributes)));
}

std::vector<Value> Builder::while_loop(const std::vector<Value>& carried, const LoopBody& body) {
  if (carried.empty() || carried[0].type() != Type{DType::kBool, {}}) {
    throw InputError("a loop's condition must be a bool scalar");
  }
  return build_loop(Op::kWhile, carried, body, 0, 0);
}

std::vector<Value> Builder::for_loop(Size count, const std::vector<Value>& carried,
                                     const CountedBody& body) {
  // Such as a recurrent cell, which a traced loop calls once for each of its steps.
  if (count == 1) {
    std::vector<Value> results = body(0, carried);
    for (size_t i = carried.size(); i < results.size(); ++i) results[i] = unsqueeze(results[i], 0);
    return results;
  }
  const Size counter = fresh_symbol("step");
  return build_loop(
      Op::kFor, carried, [&](const std::vector<Value>& current) { return body(counter, current); },
      counter, graphc::max(count, 0));
}

}  // namespace graphc
