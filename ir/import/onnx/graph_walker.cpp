#include "ir/import/onnx/graph_walker.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "core/size/interner.h"
#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/onnx/attribute_json.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/axis_list.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

constexpr const char* kRandomState = "random_state";
// In operations. Naming a size keeps runs from being replayed, so ordinary models must stay below.
constexpr int64_t kLongestSize = 64;

int opset_of(const NodeRecord& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  return found == opsets.end() ? 1 : found->second;
}

bool may_draw(const NodeRecord& node) {
  if (node.op == "Dropout") return node.inputs.size() > 2 && !node.inputs[2].empty();
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial";
}

}  // namespace

void GraphWalker::survey() {
  std::vector<std::string> unknown;
  std::set<const LocalFunction*> seen;
  std::vector<std::pair<const Graph*, const Opsets*>> pending = {{&model_.graph, &model_.opsets}};
  while (!pending.empty()) {
    const auto [graph, opsets] = pending.back();
    pending.pop_back();
    if (opsets->at("") > kNewestOpset) {
      throw InputError("opset {} is newer than graphc knows; export with opset {} or lower",
                       opsets->at(""), kNewestOpset);
    }
    for (const NodeRecord& node : graph->nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph()) pending.emplace_back(attribute.graph(), opsets);
      }
      may_draw_ = may_draw_ || may_draw(node);
      const int opset = opset_of(node, *opsets);
      if (const LocalFunction* function = model_.function_called_by(node)) {
        if (seen.insert(function).second) pending.emplace_back(&function->body, &function->opsets);
      } else if (!find_operator(node.op, opset)) {
        const bool too_early = find_operator(node.op, kNewestOpset);
        unknown.push_back(too_early ? fmt::format("{} at opset {}", node.op, opset) : node.op);
      }
    }
  }
  context_.check_supported(unknown);
}

Items GraphWalker::run_main(const Items& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& declared = model_.graph.inputs[i].shape;
    const Value input = arguments[i].tensor;
    if (!input || !declared || std::ssize(*declared) != input.rank()) continue;
    for (int axis = 0; axis < input.rank(); ++axis) {
      input_dimensions_.emplace((*declared)[axis].name, input.size(axis));
    }
  }
  input_dimensions_.erase("");
  if (may_draw_) {
    random_state_ = context_.state(kRandomState, Tensor::zeros(DType::kU64, {}));
    context_.update_state(kRandomState, b_.add(random_state_, 1));
  }
  frame_ = {&model_.opsets};
  return run(model_.graph, arguments);
}

Items GraphWalker::run(const Graph& graph, const Items& arguments, Value turn, int64_t copies) {
  if (arguments.size() != graph.inputs.size()) {
    throw InputError("a subgraph takes {} inputs, but gets {}", graph.inputs.size(),
                     arguments.size());
  }
  const Descent outer = descent_;
  descent_ = {outer.depth + 1, outer.copies * copies, outer.is_in_loop || turn};
  limits::kNesting.check(descent_.depth);
  limits::kNodes.check(descent_.copies * std::max<int64_t>(std::ssize(graph.nodes), 1));
  limits::kNodes.check(lowered_nodes_ += std::ssize(graph.nodes));
  const BuildSite site = b_.site();
  const Value outer_state = random_state_;
  if (turn && random_state_) {
    random_state_ = b_.add(ops::mix_bits(b_, random_state_), b_.cast(turn, DType::kU64));
  }
  Scope scope{graph, frame_.scope};
  frame_.scope = &scope;
  scope.items.reserve(graph.nodes.size() + graph.initializers.size());
  for (size_t i = 0; i < arguments.size(); ++i) scope.items[graph.inputs[i].name] = arguments[i];
  for (const StoredTensor& tensor : graph.initializers) {
    Item& item = scope.items[tensor.name];
    if (item.is_empty()) item = constant(tensor, tensor.name);
  }

  for (const NodeRecord& node : graph.nodes) {
    try {
      Items results = lower(node);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= results.size()) {
          throw InputError("output {} ('{}') is not supported; export the model without it", i,
                           node.outputs[i]);
        }
        if (results[i].tensor) results[i].tensor = with_short_sizes(results[i].tensor);
        scope.items[node.outputs[i]] = std::move(results[i]);
      }
    } catch (Error& error) {
      error.blame(node.name);
      error.add_context(node.label());
      throw;
    }
  }

  Items results;
  for (const ValueInfo& output : graph.outputs) results.push_back(look_up(output.name));
  frame_.scope = scope.outer;
  descent_ = outer;
  random_state_ = outer_state;
  b_.site() = site;
  return results;
}

// Where nothing cancels, each layer's sizes mention the last layer's several times, and so grow
// exponentially. A long one is therefore worked out when the model runs, and goes on as a symbol.
// A loop's sizes stay as they are, so that those which do not change can be told.
Value GraphWalker::with_short_sizes(Value x) {
  const auto is_long = [](Size size) { return operation_count(size) > kLongestSize; };
  if (descent_.is_in_loop || std::ranges::none_of(x.shape(), is_long)) return x;
  const auto name_of = [&](Size size) {
    for (const Scope* scope = frame_.scope; scope; scope = scope->outer) {
      const auto found = scope->short_names.find(size);
      if (found != scope->short_names.end()) return found->second;
    }
    return frame_.scope->short_names[size] = as_symbols(b_, {size}).front();
  };
  Shape shape = x.shape();
  for (Size& size : shape) {
    if (is_long(size)) size = name_of(size);
  }
  return ops::reinterpret(b_, x, shape);
}

const Item& GraphWalker::look_up(std::string_view name) const {
  for (const Scope* scope = frame_.scope; scope; scope = scope->outer) {
    const auto found = scope->items.find(name);
    if (found != scope->items.end()) return found->second;
  }
  throw InputError("no node, input or initializer provides '{}'", name);
}

std::function<void()> GraphWalker::checkpoint() {
  return [this, rewind = context_.checkpoint(), frame = frame_, descent = descent_,
          state = random_state_, draws = random_draws_] {
    rewind();
    frame_ = frame;
    descent_ = descent;
    random_state_ = state;
    random_draws_ = draws;
  };
}

BoundAttributes GraphWalker::bind_attributes(const NodeRecord& node) const {
  BoundAttributes bound;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      bound.emplace_back(attribute.name, &attribute);
      continue;
    }
    // A reference to nothing leaves the attribute unset.
    for (const auto& [name, given] : frame_.attributes) {
      if (name != attribute.reference) continue;
      bound.emplace_back(attribute.name, given);
      break;
    }
  }
  return bound;
}

Items GraphWalker::lower(const NodeRecord& node) {
  Items inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string_view name : node.inputs) {
    inputs.push_back(name.empty() ? Item() : look_up(name));
  }
  if (const LocalFunction* function = model_.function_called_by(node)) {
    return inline_call(node, *function, inputs);
  }
  context_.begin_node(frame_.prefix + std::string(node.name), node.op);
  const int opset = opset_of(node, *frame_.opsets);
  const Operator* known = find_operator(node.op, opset);
  if (!known) return lower_custom(node, inputs);
  const BoundAttributes attributes = bind_attributes(node);
  const Call call(b_, *this, node, opset, inputs, attributes);
  Items* shared = node.op == "NonZero" ? &frame_.scope->nonzeros[call.input(0)] : nullptr;
  Items results = shared && !shared->empty() ? *shared : known->lower(b_, call);
  if (shared) *shared = results;
  call.refuse_unread();
  return results;
}

Items GraphWalker::inline_call(const NodeRecord& node, const LocalFunction& function,
                               const Items& arguments) {
  Frame callee{&function.opsets, frame_.prefix + std::string(node.name) + "/",
               bind_attributes(node)};
  // The first of two equal names wins, so the defaults come last.
  for (const Attribute& fallback : function.defaults) {
    callee.attributes.emplace_back(fallback.name, &fallback);
  }
  Items padded = arguments;
  padded.resize(std::max(arguments.size(), function.body.inputs.size()));

  Frame caller = std::exchange(frame_, std::move(callee));
  context_.begin_region(node.overload.empty() ? node.op
                                              : fmt::format("{}:{}", node.op, node.overload));
  Items results = run(function.body, padded);
  context_.end_region();
  frame_ = std::move(caller);
  return results;
}

Items GraphWalker::lower_custom(const NodeRecord& node, const Items& inputs) {
  std::vector<Value> operands;
  for (const Item& input : inputs) {
    if (!input.is_empty()) operands.push_back(input.as_tensor());
  }
  std::vector<std::optional<Type>> hints;
  for (const std::string_view name : node.outputs) hints.push_back(hinted_type(name));
  const std::string attributes = attributes_as_json(bind_attributes(node), tensors_);
  const std::vector<Value> results = context_.custom(node.op, attributes, operands, hints);
  return {results.begin(), results.end()};
}

// The type that the file claims for a value, if each dimension is a number or an input's.
std::optional<Type> GraphWalker::hinted_type(std::string_view name) const {
  const Graph& graph = frame_.scope->graph;
  for (const auto* infos : {&graph.outputs, &graph.hints}) {
    for (const ValueInfo& info : *infos) {
      if (info.name != name) continue;
      const ElementType* element = find_element_type(info.element_type);
      if (!element || !info.shape) continue;
      Type type{element->dtype};
      for (const Dimension& dimension : *info.shape) {
        if (!dimension.size && !input_dimensions_.contains(dimension.name)) return std::nullopt;
        type.shape.push_back(dimension.size ? *dimension.size
                                            : input_dimensions_.at(dimension.name));
      }
      return type;
    }
  }
  return std::nullopt;
}

Item GraphWalker::constant(const StoredTensor& tensor, std::string_view name) {
  const Value value = tensors_.constant(b_, tensor, name);
  return {value, element_type(tensor.element_type)};
}

ops::RandomKey GraphWalker::random_key(std::optional<double> seed) {
  GRAPHC_CHECK(random_state_, "the survey missed a random operator");
  // Nodes with one seed draw the same numbers. No seed's bits are as large as the other streams.
  if (seed) return {random_state_, std::bit_cast<uint32_t>(static_cast<float>(*seed))};
  return {random_state_, ++random_draws_ << 32};
}

}  // namespace graphc::onnx
