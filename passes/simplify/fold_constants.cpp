#include "passes/simplify/fold_constants.h"

#include <algorithm>

#include "core/support/limits.h"
#include "ir/builder/trace.h"
#include "ir/nesting.h"
#include "ir/rewrite.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// Tables and masks up to this size are worth storing, however little they are made from.
constexpr int64_t kLargestTable = int64_t{4} << 20;
// How far a value on the way to a stored one may outgrow its weights: int4 to f64.
constexpr int64_t kMostExpansion = 32;

// Each reader of a deferred value computes it again.
constexpr int kMostDeferredReaders = 3;

struct Facts {
  bool known = false;   // at compile time
  bool stored = false;  // known, and small enough to keep
  bool packed = false;  // comes from weights narrower than 32 bits
  int64_t weight_bytes = 0;
  std::string_view name;  // of the largest weight that it comes from
  bool mixed = false;     // comes from several weights
};

// A small result can still take hours.
bool takes_too_long(const Node& node) {
  if (node.op != Op::kMatMul && node.op != Op::kConv) return false;
  const Value weight = node.operands[1];
  const int64_t depth = node.op == Op::kMatMul
                            ? node.operands[0].size(-1).value()
                            : weight.type().element_count().value() /
                                  std::max<int64_t>(node.type().shape.back().value(), 1);
  return depth > 0 && node.type().element_count().value() > limits::kFoldedMultiplications / depth;
}

// `multiplications` counts the matmuls whose right operand the node is.
Facts study(const Node& node, const std::vector<Facts>& facts, const Rewriter& rewriter,
            int multiplications, int64_t model_bytes) {
  if (node.op == Op::kParameter || node.op == Op::kEmpty || node.kind() == OpKind::kHostStep ||
      node.kind() == OpKind::kNested) {
    return {};
  }
  Facts result{.known = true, .packed = node.op == Op::kQuantize};
  int64_t largest = 0;
  for (const Value operand : node.operands) {
    const Facts& source = facts[operand.node->id];
    if (!source.known) return {};
    result.packed |= source.packed;
    result.mixed |= source.mixed || (largest > 0 && source.weight_bytes > 0);
    // A weight counts each time that it is read, so concat(w, w) could double without end.
    result.weight_bytes = std::min(result.weight_bytes + source.weight_bytes,
                                   model_bytes + limits::kFoldedGrowthBytes);
    if (source.weight_bytes > largest) result.name = source.name;
    largest = std::max(largest, source.weight_bytes);
  }
  if (!is_static(node)) return {};
  const int64_t bytes = node.type().bytes().value();
  if (node.op == Op::kConstant) {
    const DType dtype = node.type().dtype;
    const bool packed = byte_width(dtype) < 4 && dtype != DType::kBool;
    return {true, true, packed, bytes, node.get<attr::Constant>().name};
  }
  if (bytes > kMostExpansion * result.weight_bytes + kLargestTable ||
      bytes > kMostExpansion * model_bytes + limits::kFoldedGrowthBytes || takes_too_long(node)) {
    return {};
  }
  if (node.kind() == OpKind::kLeaf) return result;

  const bool is_view = node.op == Op::kView;
  result.stored =
      bytes <= result.weight_bytes || (!is_view && !result.packed && bytes <= kLargestTable);
  // A kernel reads a tied weight through its view, which saves storing it twice.
  const Node& source = *node.operands[0].node;
  if (is_view && source.op == Op::kConstant && rewriter.uses(source) > 1 &&
      bytes == result.weight_bytes) {
    result.stored = false;
  }
  // pack_weights chooses a matmul's layout, and moves each element once.
  if (is_view && facts[source.id].stored && multiplications == rewriter.uses(node) &&
      bytes == facts[source.id].weight_bytes) {
    result.stored = false;
  }
  if (result.stored) result.weight_bytes = bytes;
  return result;
}

// The values of the stored nodes that the remaining graph reads, by node id.
std::vector<std::optional<Tensor>> compute(const Function& function,
                                           const std::vector<Facts>& facts,
                                           std::vector<bool>& kept) {
  const auto& nodes = function.nodes();
  std::vector<int> readers(nodes.size());  // at compile time
  const auto is_computed = [&](size_t id) {
    return readers[id] > 0 || (kept[id] && facts[id].stored && nodes[id]->op != Op::kConstant);
  };
  for (const Value result : function.results()) kept[result.node->id] = true;
  for (size_t id = nodes.size(); id-- > 0;) {
    if (!facts[id].known) kept[id] = true;
    for (const Value operand : nodes[id]->operands) {
      if (is_computed(id)) ++readers[operand.node->id];
      if (kept[id] && !facts[id].stored) kept[operand.node->id] = true;
    }
  }

  std::vector<std::optional<Tensor>> values(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (!is_computed(id)) continue;
    std::vector<Tensor> operands;
    for (const Value operand : nodes[id]->operands) {
      const int source = operand.node->id;
      operands.push_back(*values[source]);
      if (--readers[source] == 0 && !(kept[source] && facts[source].stored)) values[source].reset();
    }
    const Node& node = *nodes[id];
    if (node.op == Op::kConstant) {
      values[id] = node.get<attr::Constant>().tensor;
    } else {
      const Tensor value = evaluate_later(node, std::move(operands));
      values[id] = readers[id] > kMostDeferredReaders ? value.loaded() : value;
    }
  }
  return values;
}

}  // namespace

int64_t weight_bytes(const Function& main) {
  int64_t bytes = 0;
  for (const Function* function : callees_first(main)) {
    for (const auto& node : function->nodes()) {
      if (node->op == Op::kConstant) bytes += node->type().bytes().value();
    }
  }
  return bytes;
}

FunctionRef fold_constants(const Function& function, int64_t model_bytes) {
  Rewriter rewriter(function);
  std::vector<Facts> facts(function.nodes().size(), {.known = true});  // so the dead are ignored
  std::vector<int> multiplications(facts.size());
  for (const auto& node : function.nodes()) {
    if (rewriter.uses(*node) == 0) continue;
    if (node->op == Op::kMatMul) ++multiplications[node->operands[1].node->id];
  }
  for (const auto& node : function.nodes()) {
    if (rewriter.uses(*node) == 0) continue;
    facts[node->id] = study(*node, facts, rewriter, multiplications[node->id], model_bytes);
  }
  std::vector<bool> kept(facts.size());
  const std::vector<std::optional<Tensor>> values = compute(function, facts, kept);
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    const Facts& fact = facts[node.id];
    if (!kept[node.id] || !fact.stored || node.op == Op::kConstant) return std::nullopt;
    return rewriter.builder().constant(*values[node.id],
                                       std::string(fact.name) + (fact.mixed ? ".folded" : ""));
  });
}

}  // namespace graphc
