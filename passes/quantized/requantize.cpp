#include "passes/quantized/requantize.h"

#include <cmath>

#include "ir/casts.h"
#include "ir/rewrite.h"
#include "passes/analysis/placed.h"
#include "passes/analysis/views.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

constexpr size_t kLongestWay = 16;

std::optional<double> number_in(Value value) {
  if (!value.is(Op::kFill)) return std::nullopt;
  return value.node->get<attr::Fill>().value.as_double();
}

// x * number, x / number, min(x, number) or max(x, number). None changes the order of elements.
struct Step {
  Op op;
  Value x;
  double number;

  bool scales() const { return op == Op::kMul || op == Op::kDiv; }
};

std::optional<Step> as_step(Value value) {
  const Node& node = *value.node;
  const bool clamps = node.op == Op::kMin || node.op == Op::kMax;
  if (!clamps && node.op != Op::kMul && node.op != Op::kDiv) return std::nullopt;
  const int side = node.op != Op::kDiv && node.operands[0].is(Op::kFill) ? 0 : 1;
  const std::optional<double> number = number_in(node.operands[side]);
  // No level overflows with such a scale, or becomes subnormal.
  const bool fits =
      number && (clamps ? !std::isnan(*number) : *number > 0x1p-40 && *number < 0x1p40);
  return fits ? std::optional(Step{node.op, node.operands[1 - side], *number}) : std::nullopt;
}

// Whether the value is a product of levels, with its corrections.
bool is_sum_of_levels(Value value) {
  while (value.is(Op::kCast) || value.is(Op::kSub) || value.is(Op::kView)) {
    value = value.node->operands[0];
  }
  return value.node->kind() == OpKind::kContraction &&
         is_byte(Placed(value.node->operands[0]).uncast().source.dtype());
}

// Rewrites one `quantize`. Values are the old function's, unless they are returned.
class Requantizer {
 public:
  Requantizer(Rewriter& rewriter, const Node& quantize)
      : rewriter_(rewriter), builder_(rewriter.builder()), quantize_(quantize) {}

  std::optional<Value> run() {
    const Value steps = quantize_.operands[0];
    if (const Value levels = as_levels(steps, 0)) return levels;
    const Value shorter = without_clamps(steps);
    if (shorter == rewriter_[steps]) return std::nullopt;
    return builder_.quantize(shorter, rewriter_[quantize_.operands[1]]);
  }

 private:
  DType level_type() const { return quantize_.type().dtype; }

  bool is_near(Value value) const {
    return value.dtype() == DType::kF32 && value.node->device == quantize_.device;
  }

  // The level that a number becomes after the steps that have been passed.
  Scalar level_of(double number) {
    Value value = builder_.fill(DType::kF32, number);
    for (auto step = passed_.rbegin(); step != passed_.rend(); ++step) {
      if (step->scales()) value = builder_.binary(step->op, value, step->number);
    }
    const Value zero = builder_.fill(quantize_.operands[1].node->get<attr::Fill>().value);
    return builder_.quantize(value, zero).node->get<attr::Fill>().value;
  }

  bool is_idle(const Step& clamp) {
    return level_of(clamp.number) ==
           (clamp.op == Op::kMax ? Scalar::lowest(level_type()) : Scalar::highest(level_type()));
  }

  // The scales cancel so nearly that no level of 16 bits moves by half a step.
  bool do_scales_cancel() const {
    double factor = 1;
    for (const Step& step : passed_) {
      if (step.scales()) factor *= step.op == Op::kMul ? step.number : 1 / step.number;
    }
    return std::abs(factor - 1) < 0x1p-20;
  }

  // The levels of a value, if they follow from other levels without a float. Or else none.
  Value as_levels(Value value, size_t depth) {
    const Node& node = *value.node;
    if (depth == kLongestWay || !is_near(value)) return {};
    Value levels;
    if (const std::optional<Step> step = as_step(value)) {
      passed_.push_back(*step);
      levels = as_levels(step->x, depth + 1);
      passed_.pop_back();
      if (levels && !step->scales() && !is_idle(*step)) {
        levels = builder_.binary(step->op, levels, builder_.fill(level_of(step->number)));
      }
    } else if (node.op == Op::kSub || node.op == Op::kCast) {
      levels = dequantized_alike(node);
    } else {
      levels = moved_levels(node, depth);
    }
    if (levels) merge_into(builder_.site().origins, node.origins);
    return levels;
  }

  Value dequantized_alike(const Node& node) {
    const bool has_zero = node.op == Op::kSub;
    const Node& cast = has_zero ? *node.operands[0].node : node;
    const bool is_alike =
        cast.op == Op::kCast && cast.operands[0].dtype() == level_type() && do_scales_cancel() &&
        (has_zero ? number_in(node.operands[1]) : 0) == number_in(quantize_.operands[1]);
    return is_alike ? rewriter_[cast.operands[0]] : Value{};
  }

  Value moved_levels(const Node& node, size_t depth) {
    const auto* combine = std::get_if<attr::Combine>(&node.attributes);
    const bool compares = node.op == Op::kReduce && rewriter_.uses(node) == 1 &&
                          (combine->combiner == Op::kMax || combine->combiner == Op::kMin);
    const bool is_shared = node.op == Op::kConcat && rewriter_.uses(node) > 1;
    if ((node.kind() != OpKind::kMovement && !compares) || is_shared) return {};
    std::vector<Value> operands = rewriter_.operands(node);
    for (size_t i = 0; i < (node.op == Op::kConcat ? operands.size() : 1); ++i) {
      // The pieces of nested concatenations must not multiply the search.
      operands[i] =
          ++visited_ < kLongestWay * kLongestWay ? as_levels(node.operands[i], depth + 1) : Value{};
      if (!operands[i]) return {};
    }
    if (node.op == Op::kView) return rewriter_.remake(node, operands);
    Attributes attributes = node.attributes;
    if (auto* pad = std::get_if<attr::Pad>(&attributes)) {
      if (std::isnan(pad->value.as_double())) return {};
      pad->value = level_of(pad->value.as_double());
    }
    const Type type{level_type(), node.type().shape};
    return builder_.append(node.op, std::move(operands), {type}, std::move(attributes)).value();
  }

  bool is_own(Value value) const { return is_near(value) && rewriter_.uses(*value.node) == 1; }

  Value without_clamps(Value steps) {
    const std::optional<Step> step = is_own(steps) ? as_step(steps) : std::nullopt;
    if (!step || passed_.size() == kLongestWay) return rewriter_[steps];
    passed_.push_back(*step);
    Value result = step->scales() ? absorbing(step->x, *step, 0) : without_clamps(step->x);
    passed_.pop_back();
    if (!result) return rewriter_[steps];
    merge_into(builder_.site().origins, steps.node->origins);
    return step->scales() || is_idle(*step) ? result
                                            : builder_.binary(step->op, result, step->number);
  }

  Value rescaled(Value constant, const Step& scale) {
    Placed placed(rewriter_[constant]);
    if (placed.source.is(Op::kFill)) {
      return builder_.binary(scale.op, rewriter_[constant], scale.number);
    }
    placed.source = folded(builder_, builder_.binary(scale.op, placed.source, scale.number));
    return placed.whole(builder_);
  }

  // The scaled value, if it is a product of levels whose scale and bias can take that in.
  Value absorbing(Value value, const Step& scale, size_t depth) {
    const Node& node = *value.node;
    if (depth == kLongestWay || !is_own(value)) return {};
    Value result;
    if (const std::optional<Step> clamp = as_step(value); clamp && !clamp->scales()) {
      result = absorbing(clamp->x, scale, depth + 1);
      if (result && !is_idle(*clamp)) {
        const Value bound = builder_.fill(DType::kF32, clamp->number);
        result = builder_.binary(node.op, result, builder_.binary(scale.op, bound, scale.number));
      }
    } else if (node.op == Op::kView) {
      result = absorbing(node.operands[0], scale, depth + 1);
      if (result) result = rewriter_.remake(node, {result});
    } else if (node.op == Op::kMul || node.op == Op::kAdd) {
      result = absorbed_by(node, scale, depth);
    }
    if (result) merge_into(builder_.site().origins, node.origins);
    return result;
  }

  Value absorbed_by(const Node& node, const Step& scale, size_t depth) {
    const auto is_fixed = [](Value x) {
      return x.is(Op::kFill) || under_views(x).is(Op::kConstant);
    };
    const int fixed = is_fixed(node.operands[0]) ? 0 : 1;
    const Value rest = node.operands[1 - fixed];
    if (!is_fixed(node.operands[fixed])) return {};
    if (node.op == Op::kMul) {
      if (!is_sum_of_levels(rest)) return {};
      return builder_.mul(rewriter_[rest], rescaled(node.operands[fixed], scale));
    }
    // A clamp beneath a bias bounds another number than the levels do.
    const std::optional<Step> step = as_step(under_views(rest));
    const Value sums = step && !step->scales() ? Value{} : absorbing(rest, scale, depth + 1);
    return sums ? builder_.add(sums, rescaled(node.operands[fixed], scale)) : Value{};
  }

  Rewriter& rewriter_;
  Builder& builder_;
  const Node& quantize_;
  std::vector<Step> passed_;  // on the way back from the `quantize`
  size_t visited_ = 0;
};

}  // namespace

FunctionRef shorten_requantization(const Function& function) {
  Rewriter rewriter(function);
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (node.op != Op::kQuantize || !node.operands[1].is(Op::kFill)) return std::nullopt;
    return Requantizer(rewriter, node).run();
  });
}

}  // namespace graphc
