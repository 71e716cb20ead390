#include "passes/fusion/attention_pattern.h"

#include <algorithm>
#include <limits>

#include "ir/index_map.h"
#include "passes/analysis/rows.h"

namespace graphc {
namespace {

constexpr int64_t kLargestHead = 256;
constexpr int kLongestScoreFormula = 48;

bool is_head_size(Size size) {
  return size.is_constant() && size.value() >= 1 && size.value() <= kLargestHead;
}

bool is_single_or_half(DType dtype) {
  return dtype == DType::kF32 || is_half(dtype);
}

bool may_carry_scores(const Node& node) {
  return node.kind() == OpKind::kElementwise || node.op == Op::kMatMul || is_reshape(node);
}

class Matcher {
 public:
  explicit Matcher(const Node& output) : pattern_{.output = &output} {}

  std::optional<AttentionPattern> run() {
    const Value quotient = skip_guards(pattern_.output->operands[0]);
    if (!take(quotient, Op::kDiv) || quotient.dtype() != DType::kF32) return std::nullopt;
    const Value weights = quotient.node->operands[0];
    const Value sum = skip_sink(take_row_broadcast(quotient.node->operands[1]));
    if (!take_row_total(sum, Op::kAdd, weights) || !take(weights, Op::kExp)) return std::nullopt;
    const Value shifted = weights.node->operands[0];
    if (!take(shifted, Op::kSub)) return std::nullopt;
    pattern_.logits = shifted.node->operands[0];
    const Value peak = take_row_broadcast(shifted.node->operands[1]);
    if (!take_row_total(peak, Op::kMax, pattern_.logits) || !take_scores() ||
        (pattern_.sink && pattern_.sink.node->operands[1] != peak)) {
      return std::nullopt;
    }
    if (row_test_ && !take_masked_row_test(row_test_)) return std::nullopt;
    const auto is_near = [&](const Node* node) { return node->device == pattern_.output->device; };
    if (!std::ranges::all_of(pattern_.interior, is_near)) return std::nullopt;
    return std::move(pattern_);
  }

 private:
  bool take(Value value, Op op) {
    if (value.is(op)) pattern_.interior.push_back(value.node);
    return value.is(op);
  }

  static bool is_fill(Value value, double number) {
    return value.is(Op::kFill) && value.node->get<attr::Fill>().value.as_double() == number;
  }

  // Past casts and reshapes of truth values, and past negations, each of which flips `negated`.
  Value skip_logic(Value value, bool& negated) {
    while (true) {
      const bool negates = value.is(Op::kNot) && value.dtype() == DType::kBool;
      if (!negates && !value.is(Op::kCast) && !is_reshape(*value.node)) return value;
      negated = negated != negates;
      pattern_.interior.push_back(value.node);
      value = value.node->operands[0];
    }
  }

  // The condition is all(logits == -inf) or not any(logits != -inf), repeated along each row.
  bool take_masked_row_test(Value condition) {
    bool outer_not = false;
    bool inner_not = false;
    const Size keys = pattern_.output->operands[0].size(-1);
    if (row_broadcast_width(*condition.node) != keys || !take(condition, Op::kView)) return false;
    const Value reduce = skip_logic(condition.node->operands[0], outer_not);
    if (!take(reduce, Op::kReduce) || reduced_width(*reduce.node) != keys) return false;
    const Value test = skip_logic(reduce.node->operands[0], inner_not);
    if (take(test, Op::kNotEqual)) {
      inner_not = !inner_not;
    } else if (!take(test, Op::kEqual)) {
      return false;
    }
    return test.node->operands[0] == pattern_.logits && inner_not == outer_not &&
           is_fill(test.node->operands[1], -std::numeric_limits<double>::infinity()) &&
           reduce.node->get<attr::Combine>().combiner == (outer_not ? Op::kMax : Op::kMin);
  }

  Value skip_guards(Value value) {
    while (true) {
      const Node& node = *value.node;
      if (node.op == Op::kSelect && is_fill(node.operands[1], 0) && !row_test_) {
        const Node& test = *node.operands[0].node;
        value = node.operands[2];
        if (test.op == Op::kNotEqual && test.operands == std::vector(2, value)) {
          pattern_.nan_row_guard = node.value();
          pattern_.interior.push_back(&test);
        } else {
          pattern_.masked_row_guard = node.value();
          row_test_ = node.operands[0];
        }
      } else if (is_reshape(node) ||
                 (node.op == Op::kCast && is_single_or_half(node.operands[0].dtype()))) {
        value = node.operands[0];
      } else {
        return value;
      }
      pattern_.interior.push_back(&node);
    }
  }

  // What the value repeats along each row, or none.
  Value take_row_broadcast(Value value) {
    const Size keys = pattern_.output->operands[0].size(-1);
    if (row_broadcast_width(*value.node) != keys || !take(value, Op::kView)) return {};
    return value.node->operands[0];
  }

  // From sum + exp(sink - peak) to the sum.
  Value skip_sink(Value total) {
    if (!total || !take(total, Op::kAdd)) return total;
    const bool sum_is_first = total.node->operands[0].is(Op::kReduce);
    const Value weight = total.node->operands[sum_is_first ? 1 : 0];
    if (!take(weight, Op::kExp) || !take(weight.node->operands[0], Op::kSub)) return {};
    pattern_.sink = weight.node->operands[0];
    return total.node->operands[sum_is_first ? 0 : 1];
  }

  // `total` is the sum or the maximum of each row of `of`.
  bool take_row_total(Value total, Op combiner, Value of) {
    return total && take(total, Op::kReduce) && total.node->operands[0] == of &&
           total.node->get<attr::Combine>().combiner == combiner &&
           reduced_width(*total.node) == pattern_.output->operands[0].size(-1);
  }

  bool fits_as_scores(const Node& node) const {
    if (node.op != Op::kMatMul) return false;
    const Value probabilities = pattern_.output->operands[0];
    return node.operands[0].dtype() == probabilities.dtype() &&
           is_head_size(node.operands[0].size(-1)) &&
           node.value().size(-2) == probabilities.size(-2) &&
           node.value().size(-1) == probabilities.size(-1);
  }

  // Looks back from the logits, through nodes that keep each element's position.
  bool take_scores() {
    if (!may_carry_scores(*pattern_.logits.node)) return false;
    std::vector<const Node*> seen = {pattern_.logits.node};
    const auto is_too_long = [&] {
      const auto computes = [](const Node* node) { return node->op != Op::kCast; };
      return std::ranges::count_if(seen, computes) >= kLongestScoreFormula;
    };
    for (size_t next = 0; next < seen.size() && !is_too_long(); ++next) {
      const Node& node = *seen[next];
      if (pattern_.scores == nullptr && fits_as_scores(node)) pattern_.scores = &node;
      if (node.op == Op::kMatMul) continue;
      for (const Value operand : node.operands) {
        if (may_carry_scores(*operand.node) &&
            std::find(seen.begin(), seen.end(), operand.node) == seen.end()) {
          seen.push_back(operand.node);
        }
      }
    }
    if (pattern_.scores == nullptr || is_too_long()) return false;

    std::sort(seen.begin(), seen.end(), [](const Node* a, const Node* b) { return a->id < b->id; });
    std::vector<const Node*> derived = {pattern_.scores};
    for (const Node* node : seen) {
      const auto is_derived = [&](Value operand) {
        return std::find(derived.begin(), derived.end(), operand.node) != derived.end();
      };
      if (std::none_of(node->operands.begin(), node->operands.end(), is_derived)) continue;
      if (node->op == Op::kMatMul) return false;
      derived.push_back(node);
    }
    pattern_.interior.insert(pattern_.interior.end(), derived.begin(), derived.end());
    return true;
  }

  AttentionPattern pattern_;
  Value row_test_;
};

}  // namespace

std::optional<AttentionPattern> match_attention(const Node& output) {
  if (output.op != Op::kMatMul || !is_head_size(output.value().size(-1))) {
    return std::nullopt;
  }
  return Matcher(output).run();
}

}  // namespace graphc
