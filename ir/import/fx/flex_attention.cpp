// flex_attention's two functions are written for one score. Batched over the scores' four axes,
// they are elementwise work inside ordinary attention, which fusion makes one kernel of.
#include <numbers>

#include "core/support/error.h"
#include "ir/import/fx/interpreter.h"
#include "ir/import/fx/numbers.h"
#include "ir/ops/attention.h"
#include "ir/ops/batching.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

using ScalarFunction = std::function<Value(const List&)>;

// Gives `function` a score, if there are any, and its batch, head, query and key.
Value at_each_score(Builder& b, const Shape& shape, Value scores, const ScalarFunction& function) {
  std::vector<ops::Batch> axes;
  for (const Size size : shape) axes.emplace_back(b, size);
  const auto element = [&](Value x, int first_axis) {
    for (int axis = first_axis; x.rank() > 0; ++axis) x = axes[axis].element_of(x);
    return x;
  };
  // Queries and keys are numbered over their plane. Vectors would be folded to constants, from
  // which no kernel could tell the keys to skip.
  const Shape plane = {shape[2], shape[3]};
  const std::vector<Value> positions = {element(b.iota({shape[0]}, 0), 0),
                                        element(b.iota({shape[1]}, 0), 1),
                                        element(b.iota(plane, 0), 2), element(b.iota(plane, 1), 2)};
  List arguments;
  if (scores) arguments.emplace_back(element(scores, 0));
  for (const Value position : positions) arguments.emplace_back(b.cast(position, DType::kI32));
  Value result = b.reshape(function(arguments), {});
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) result = axis->stacked(result);
  return result;
}

}  // namespace

// (query, key, value, score graph, block mask, scale, kernel options, the score graph's captured
// values, the mask graph's). The mask graph is the block mask's last item. As in eager PyTorch it
// alone decides, and the tables of blocks, which are derived from it, are not read.
Object Interpreter::flex_attention(Invocation& invocation) {
  const auto begin = [&] { context_.begin_node(invocation.source_name(), invocation.node.target); };
  const auto applying = [&](const Graph& graph, size_t captured) -> ScalarFunction {
    return [&, captured](List operands) {
      for (Object& operand : with_values(flatten(invocation.at(captured)))) {
        operands.push_back(std::move(operand));
      }
      const std::vector<Value> results = call_isolated(graph, operands, invocation.setting);
      begin();
      if (results.size() != 1) throw InputError("'{}' must have one result", graph.name);
      return results.front();
    };
  };
  const auto heads = [&](size_t position) {
    const auto* tensor = invocation.at(position).get<TensorId>();
    if (!tensor) throw InputError("argument {} must be a tensor", position + 1);
    ops::expect_rank(memory_.read(*tensor), 4, "queries, keys and values");
    return memory_.read(*tensor);
  };
  const List block_mask = flatten(invocation.at(4));
  const auto* mask_graph = block_mask.empty() ? nullptr : block_mask.back().get<const Graph*>();
  if (!mask_graph) throw InputError("the block mask must end in a subgraph");
  invocation.arguments.resize(std::max<size_t>(invocation.arguments.size(), 9), List());

  begin();
  Value query = heads(0);
  const Value key = heads(1);
  const Object& scale = invocation.at(5);
  if (!scale.constant()) query = b_.mul(query, number_as_tensor(b_, scale, query.dtype()));
  const Shape shape = {query.size(0), query.size(1), query.size(2), key.size(2)};
  ops::AttentionOptions options{.scale = scale.constant().value_or(1), .zero_masked_rows = true};
  options.mask = b_.cast(at_each_score(b_, shape, {}, applying(**mask_graph, 8)), DType::kBool);
  options.rescore = [&](Value scores) {
    const Value changed = at_each_score(b_, shape, scores, applying(invocation.graph(3), 7));
    return b_.cast(changed, scores.dtype());
  };
  const ops::Attended steps = ops::attention(b_, query, key, heads(2), options);

  // PyTorch's kernels work with powers of 2, and so do these two results.
  const Value total = ops::log_sum_exp(b_, steps.masked_scores, {3}, false);
  const Value peak = b_.reduce(Op::kMax, steps.masked_scores, {3});
  List results;
  for (const Value result :
       {steps.result, b_.mul(total, std::numbers::log2e), b_.mul(peak, std::numbers::log2e)}) {
    results.push_back(adopt(result, {}, nullptr, kPlain));
  }
  return results;
}

}  // namespace graphc::fx
