#include "passes/lower/lower_precision.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "ir/casts.h"
#include "ir/nesting.h"
#include "ir/rewrite.h"
#include "passes/analysis/views.h"
#include "passes/lower/narrow_storage.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

bool overflows(Value value, DType narrow) {
  constexpr float kLargestHalf = 65504;
  if (narrow != DType::kF16 || !value.is(Op::kConstant)) return false;
  // Compared as bits, which needs no alignment and vectorizes. NaN survives the conversion.
  constexpr auto kLargest = std::bit_cast<uint32_t>(kLargestHalf);
  constexpr auto kInfinity = std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  uint32_t found = 0;
  value.node->get<attr::Constant>().tensor.stream([&](std::span<const std::byte> bytes) {
    uint32_t any = 0;
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t)) {
      uint32_t bits = 0;
      std::memcpy(&bits, bytes.data() + at, sizeof(bits));
      any |= static_cast<uint32_t>((bits & 0x7fffffffU) - kLargest - 1 < kInfinity - kLargest);
    }
    found = any;
  });
  return found != 0;
}

bool is_spared(const Node& node, const std::vector<bool>& spared) {
  return std::ranges::any_of(node.origins, [&](int source) { return spared[source]; });
}

bool is_lowered(const Node& node, DType narrow, const std::vector<bool>& spared) {
  if (node.kind() != OpKind::kContraction || node.operands[0].dtype() != DType::kF32) return false;
  // Levels are read as bytes, and so gain nothing.
  const Value input = under_view(node.operands[0]);
  if (node.op == Op::kConv && input.is(Op::kCast) && is_byte(input.node->operands[0].dtype()) &&
      node.get<attr::Conv>().groups > 1) {
    return false;
  }
  // An outer product gains nothing, and is how positions meet rotary frequencies.
  if (node.op == Op::kMatMul && node.operands[0].size(-1) == 1) return false;
  return !is_spared(node, spared) &&
         std::none_of(node.operands.begin(), node.operands.end(),
                      [&](Value operand) { return overflows(under_view(operand), narrow); });
}

// The builder works out a small table at once, and gives it no name.
bool is_computed_table(const Node& node) {
  constexpr int64_t kLargest = 1024;
  return node.op == Op::kConstant && node.get<attr::Constant>().name.empty() &&
         node.type().element_count().value() <= kLargest;
}

}  // namespace

std::vector<bool> sources_with_computed_matrices(const Module& module) {
  std::vector<bool> found(module.sources.size());
  for (const Function* function : callees_first(*module.main)) {
    std::vector<bool> computed(function->nodes().size());
    const auto is_computed = [&](Value value) { return computed[value.node->id]; };
    for (const auto& node : function->nodes()) {
      const bool is_given = node->op == Op::kParameter || node->op == Op::kConstant ||
                            node->kind() == OpKind::kNested;
      computed[node->id] =
          is_given ? is_computed_table(*node) : std::ranges::all_of(node->operands, is_computed);
      if (node->kind() == OpKind::kContraction &&
          std::ranges::any_of(node->operands, is_computed)) {
        for (const int source : node->origins) found[source] = true;
      }
    }
  }
  return found;
}

FunctionRef lower_precision(const Function& function, DType narrow,
                            const std::vector<bool>& spared) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  std::vector<bool> lowered(function.nodes().size());
  std::vector<bool> keeps_f32(lowered.size());
  for (const auto& node : function.nodes()) {
    if (rewriter.uses(*node) == 0) continue;
    lowered[node->id] = is_lowered(*node, narrow, spared);
    keeps_f32[node->id] = is_spared(*node, spared);
  }
  const std::vector<bool> stored_narrow = find_narrow_storage(function, lowered, keeps_f32);

  std::unordered_map<Value, Value> rounded;  // by old value
  const auto narrow_operand = [&](Value operand) {
    const Value source = under_view(operand);
    const auto found = rounded.find(source);
    const Value value =
        found != rounded.end() ? found->second : builder.cast(rewriter[source], narrow);
    return operand == source ? value : rewriter.remake(*operand.node, {value});
  };
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (!lowered[node.id] && !stored_narrow[node.id]) return std::nullopt;
    if (node.op == Op::kConcat) {
      std::vector<Value> pieces = node.operands;
      for (Value& piece : pieces) piece = narrow_operand(piece);
      const Value joined = builder.concat(pieces, node.get<attr::Concat>().axis);
      return builder.cast(rounded[node.value()] = joined, DType::kF32);
    }
    const Value result = rewriter.remake(
        node, lowered[node.id]
                  ? std::vector{narrow_operand(node.operands[0]), narrow_operand(node.operands[1])}
                  : rewriter.operands(node));
    if (!stored_narrow[node.id]) return result;
    // Its other readers take the rounded value too, so that only one copy goes to memory.
    return builder.cast(rounded[node.value()] = builder.cast(result, narrow), DType::kF32);
  });
}

}  // namespace graphc
