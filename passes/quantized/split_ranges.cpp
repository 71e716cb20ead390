#include "passes/quantized/split_ranges.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"

namespace graphc {
namespace {

constexpr int64_t kShortestRow = 64;
constexpr int64_t kLongestRow = 16384;
constexpr int64_t kMostRows = 4096;
constexpr int64_t kSignBit = int64_t{1} << 31;

// Past the views that only change the order of the elements.
Value in_any_order(Value value) {
  while (value.is(Op::kView) && (is_reshape(*value.node) || is_injective_view(*value.node)) &&
         value.type().element_count() == value.node->operands[0].type().element_count()) {
    value = value.node->operands[0];
  }
  return value;
}

// The last axis if it can be, since a norm that makes the tensor has that for its rows.
Shape as_rows(Shape shape) {
  Size width = 1;
  const auto is_too_short = [&] {
    const bool has_many = typical_value(product(shape)) > kMostRows;
    return typical_value(width) < kShortestRow ||
           (has_many && typical_value(width * shape.back()) <= kLongestRow);
  };
  for (; !shape.empty() && is_too_short(); shape.pop_back()) width *= shape.back();
  Size rows = product(shape);
  while (typical_value(width) > kLongestRow && exact_quotient(width, 2)) {
    width = floor_div(width, 2);
    rows *= 2;
  }
  return {rows, width};
}

struct Extremes {
  const Node* lowest = nullptr;
  const Node* highest = nullptr;
  std::array<Value, 2> results;  // the lowest first
};

class RangeSplitter {
 public:
  explicit RangeSplitter(const Function& function)
      : rewriter_(function), builder_(rewriter_.builder()), readers_(function, rewriter_) {
    for (const auto& node : function.nodes()) {
      if (!is_end_of_range(*node)) continue;
      Extremes& extremes = by_tensor_[in_any_order(node->operands[0])];
      const bool is_lowest = node->get<attr::Combine>().combiner == Op::kMin;
      (is_lowest ? extremes.lowest : extremes.highest) = node.get();
    }
  }

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      if (!is_end_of_range(node)) return std::nullopt;
      const Value tensor = in_any_order(node.operands[0]);
      Extremes& extremes = by_tensor_[tensor];
      if (extremes.lowest == nullptr || extremes.highest == nullptr ||
          extremes.lowest->device != extremes.highest->device) {
        return std::nullopt;
      }
      if (!extremes.results[0]) find(rewriter_[tensor], extremes);
      const bool is_highest = node.get<attr::Combine>().combiner == Op::kMax;
      return builder_.reshape(extremes.results[is_highest], node.type().shape);
    });
  }

 private:
  // min(smallest, 0) or max(largest, 0), and nothing else reads the reduction.
  bool is_end_of_range(const Node& node) const {
    if (node.op != Op::kReduce || node.type() != Type{DType::kF32, {}} ||
        rewriter_.uses(node) != 1 || readers_.of(node).empty()) {
      return false;
    }
    const Node& reader = *readers_.of(node)[0];
    const auto is_zero = [](Value x) {
      return x.is(Op::kFill) && x.node->get<attr::Fill>().value.as_double() == 0;
    };
    return (reader.op == Op::kMin || reader.op == Op::kMax) &&
           reader.op == node.get<attr::Combine>().combiner &&
           std::ranges::any_of(reader.operands, is_zero);
  }

  // The bits of a float order its magnitude, and integers compare several times as fast as floats
  // that may be NaN. As signed integers, the largest is a positive float; as unsigned, a negative.
  void find(Value tensor, Extremes& extremes) {
    const Value rows = builder_.reshape(tensor, as_rows(tensor.shape()));
    const Value negatives = builder_.max(
        builder_.reduce(Op::kMax, builder_.bitcast(rows, DType::kU32), {1}, true), kSignBit);
    // No negative float changes the second result, but reading the first puts both in one kernel.
    const Value bits =
        builder_.max(builder_.bitcast(rows, DType::kI32), builder_.bitcast(negatives, DType::kI32));
    const Value positives = builder_.max(builder_.reduce(Op::kMax, bits, {1}, true), 0);
    const auto of_all_rows = [&](Op end, Value row_bits) {
      const Value ends = builder_.bitcast(row_bits, DType::kF32);
      return builder_.binary(end, builder_.reduce(end, ends, {0, 1}), 0);
    };
    // Each end takes a NaN that the other has found.
    const Value lowest = of_all_rows(Op::kMin, negatives);
    const Value highest = builder_.max(of_all_rows(Op::kMax, positives), lowest);
    extremes.results = {builder_.min(lowest, highest), highest};
  }

  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
  std::unordered_map<Value, Extremes> by_tensor_;
};

}  // namespace

FunctionRef split_ranges(const Function& function) {
  return RangeSplitter(function).run();
}

}  // namespace graphc
