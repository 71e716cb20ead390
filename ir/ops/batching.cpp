#include "ir/ops/batching.h"

#include <algorithm>
#include <utility>

#include "ir/index_map.h"
#include "ir/ops/movement.h"
#include "ir/rewrite.h"

namespace graphc::ops {
namespace {

// An operand of a batched node. Unless it varies, it has no axis for the batch.
struct Batched {
  Value value;
  bool varies = false;
};
using Operands = std::vector<Batched>;
using Results = std::optional<std::vector<Value>>;

bool any_varies(const Operands& operands) {
  return std::ranges::any_of(operands, &Batched::varies);
}

Type stacked_type(const Type& type, Size count) {
  return {type.dtype, joined({count}, type.shape)};
}

Value stack_of(Builder& b, const Batched& x, Size count) {
  return x.varies ? x.value : b.broadcast_to(x.value, joined({count}, x.value.shape()));
}

std::vector<Value> results_of(const Node& node) {
  std::vector<Value> results(node.types.size());
  for (int i = 0; i < std::ssize(results); ++i) results[i] = node.value(i);
  return results;
}

Value slice_of(Builder& b, Value x, Size position) {
  return b.squeeze(b.narrow(x, 0, position, 1), 0);
}

Value batched_view(Builder& b, const Node& node, Value x, Size count) {
  const Shape own = coordinates(node.type().shape);
  return b.flat_view(x, joined({count}, node.type().shape), [&](const Shape& at) {
    SizeSubstitution shifted;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis].is_symbol()) shifted[own[axis]] = at[axis + 1];
    }
    return at[0] * node.operands[0].type().element_count() +
           node.get<attr::IndexMap>().expression.substitute(shifted);
  });
}

// For the operators that treat a further leading axis as a batch, once their attributes skip it.
Value with_leading_axis(Builder& b, const Node& node, const Operands& operands, Size count) {
  const bool shares_data = node.op == Op::kGather && !operands[0].varies;
  std::vector<Value> stacks;
  for (const Batched& operand : operands) {
    stacks.push_back(stacks.empty() && shares_data ? operand.value : stack_of(b, operand, count));
  }
  Attributes attributes = node.attributes;
  if (auto* pad = std::get_if<attr::Pad>(&attributes)) pad->low = joined({0}, pad->low);
  if (auto* concat = std::get_if<attr::Concat>(&attributes)) ++concat->axis;
  if (auto* indexing = std::get_if<attr::Indexing>(&attributes)) {
    for (int& axis : indexing->axes) axis += axis != attr::Indexing::kIndexed;
    if (!shares_data) indexing->axes.insert(indexing->axes.begin(), 0);
  }
  return b.append(node.op, stacks, {stacked_type(node.type(), count)}, attributes).value();
}

Value batched_convolution(Builder& b, const Node& node, const Operands& operands, Size count) {
  Type type = node.type();
  type.shape[0] *= count;
  const Value images = flatten(b, operands[0].value, 0, 1);
  const Value result =
      b.append(Op::kConv, {images, operands[1].value}, {type}, node.attributes).value();
  return b.reshape(result, stacked_type(node.type(), count).shape);
}

Results by_rule(Builder& b, const Node& node, const Operands& operands, Size count);

// The same loop on stacks, if each node of its body has a rule.
Results batched_loop(Builder& b, const Node& node, Operands operands, Size count) {
  attr::For loop = node.get<attr::For>();
  if (!loop.binds.empty()) return std::nullopt;
  for (int i = 0; i < loop.carried; ++i) operands[i] = {stack_of(b, operands[i], count), true};

  Builder inner(loop.body->name());
  std::unordered_map<Value, Batched> copies;
  std::vector<Value> arguments;
  for (const Value parameter : loop.body->parameters()) {
    const Batched& given = operands[arguments.size()];
    const std::string& name = parameter.node->get<attr::Parameter>().name;
    copies[parameter] = {inner.parameter(name, given.value.type()), given.varies};
    arguments.push_back(given.value);
  }
  for (const auto& step : loop.body->nodes()) {
    if (step->op == Op::kParameter) continue;
    inner.site() = {step->origins, step->device};
    Operands read;
    std::vector<Value> values;
    for (const Value operand : step->operands) {
      values.push_back(read.emplace_back(copies.at(operand)).value);
    }
    const bool varies = any_varies(read);
    const Results results =
        varies ? by_rule(inner, *step, read, count)
               : results_of(inner.append(step->op, values, step->types, step->attributes));
    if (!results) return std::nullopt;
    for (int i = 0; i < std::ssize(*results); ++i) copies[step->value(i)] = {(*results)[i], varies};
  }

  std::vector<Value> next;
  std::vector<Type> types;
  for (const Value result : loop.body->results()) {
    const Type& type = next.emplace_back(stack_of(inner, copies.at(result), count)).type();
    types.push_back(std::ssize(types) < loop.carried ? type : stacked_type(type, loop.count));
  }
  loop.body = inner.finish(next);
  std::vector<Value> results = results_of(b.append(Op::kFor, arguments, types, loop));
  for (Value& turns : std::span(results).subspan(loop.carried)) turns = b.move_axis(turns, 1, 0);
  return results;
}

Results by_rule(Builder& b, const Node& node, const Operands& operands, Size count) {
  switch (node.op) {
    case Op::kView: return std::vector{batched_view(b, node, operands[0].value, count)};
    case Op::kMatMul:
      return std::vector{b.matmul(operands[0].value, operands[1].value, node.type().dtype)};
    case Op::kConv:
      if (operands[1].varies) return std::nullopt;
      return std::vector{batched_convolution(b, node, operands, count)};
    case Op::kFor: return batched_loop(b, node, operands, count);
    case Op::kPad:
    case Op::kConcat:
    case Op::kGather:
    case Op::kScatter:
    case Op::kReduce:
    case Op::kScan:
    case Op::kSort:
    case Op::kFourier:
    case Op::kTransfer: break;
    default:
      if (node.kind() != OpKind::kElementwise) return std::nullopt;
  }
  return std::vector{with_leading_axis(b, node, operands, count)};
}

std::vector<Value> one_at_a_time(Builder& b, const Node& node, const Operands& operands,
                                 Size count) {
  return b.for_loop(count, {}, [&](Size turn, const std::vector<Value>&) {
    std::vector<Value> slices;
    for (const Batched& x : operands) {
      slices.push_back(x.varies ? slice_of(b, x.value, turn) : x.value);
    }
    return results_of(b.append(node.op, slices, node.types, node.attributes));
  });
}

}  // namespace

// A transfer hides the first slice from the builder, which would fold it or compose views with it.
Value Batch::element_of(Value x) {
  Shape shape = x.shape();
  shape[0] = count_;
  x = b_.reshape(x, shape);
  shape.erase(shape.begin());
  const Value first = count_ == 0 ? b_.fill(x.dtype(), 0, shape) : slice_of(b_, x, 0);
  if (count_ == 0 || count_ == 1) return first;
  const Node& element = b_.append(Op::kTransfer, {first}, {first.type()});
  first_element_ = std::min(first_element_, element.id);
  stacks_[&element] = {x};
  return element.value();
}

Value Batch::stacked(Value value) {
  for (std::vector<const Node*> pending = {value.node}; !pending.empty();) {
    const Node& node = *pending.back();
    const size_t waiting = pending.size();
    if (may_vary(node) && !stacks_.contains(&node)) {
      for (const Value operand : node.operands) {
        if (!stacks_.contains(operand.node)) pending.push_back(operand.node);
      }
    }
    if (pending.size() > waiting) continue;
    pending.pop_back();
    if (stacks_.try_emplace(&node).second && may_vary(node)) visit(node);
  }
  const std::vector<Value>& results = stacks_.at(value.node);
  return results.empty() ? stack_of(b_, {value}, count_) : results[value.result];
}

void Batch::visit(const Node& node) {
  Operands operands;
  for (const Value operand : node.operands) {
    const std::vector<Value>& results = stacks_.at(operand.node);
    operands.push_back({results.empty() ? operand : results[operand.result], !results.empty()});
  }
  if (!any_varies(operands)) return;
  const BuildSite outer = b_.site();
  b_.site().origins = node.origins;
  b_.site().device = node.device;
  const Results results = by_rule(b_, node, operands, count_);
  stacks_[&node] = results ? *results : one_at_a_time(b_, node, operands, count_);
  b_.site() = outer;
}

const Node* find_escaped_element(const Function& function) {
  std::vector<int> uses;
  for (const auto& node : function.nodes()) {
    for (const FunctionRef& body : functions_in(std::as_const(node->attributes))) {
      if (const Node* escaped = find_escaped_element(*body)) return escaped;
    }
    if (node->op != Op::kTransfer) continue;
    if (uses.empty()) uses = count_live_uses(function);
    if (uses[node->id] > 0) return node.get();
  }
  return nullptr;
}

}  // namespace graphc::ops
