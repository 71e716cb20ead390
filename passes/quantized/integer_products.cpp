#include "passes/quantized/integer_products.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ir/casts.h"
#include "ir/encoding.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/analysis/views.h"
#include "passes/fusion/attention_pattern.h"
#include "passes/quantized/centred_product.h"
#include "passes/quantized/scaled_levels.h"
#include "passes/weights/packing.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// An i32 holds this many products of two centred levels.
constexpr int64_t kLongestExactSum = INT32_MAX / (255 * 255);

constexpr std::string_view kOneOperand = "only one operand is quantized";
constexpr std::string_view kChangingScale = "a scale or a zero point changes along the summed axis";

bool suits_tensor_cores(const ScaledLevels& operand) {
  return operand.has_small_floats() &&
         is_tensor_core_float(operand.levels.source.node->get<attr::Unpack>().format);
}

// The numbers of a zero point that is known when compiling.
std::optional<std::vector<double>> known_numbers(const Placed& zero) {
  if (zero.source.is(Op::kFill)) return {{zero.source.node->get<attr::Fill>().value.as_double()}};
  return is_made_of_constants(zero.source) ? std::optional(numbers_of(zero.source)) : std::nullopt;
}

// Drops a zero point of 0. False if it may be no level.
bool settle_zero(ScaledLevels& operand) {
  if (!operand.zero) return true;
  const DType dtype = operand.levels.source.dtype();
  const std::optional<std::vector<double>> numbers = known_numbers(*operand.zero);
  if (!numbers) return !operand.has_small_floats() && operand.zero->source.dtype() == dtype;
  if (std::ranges::all_of(*numbers, [](double zero) { return zero == 0; })) {
    operand.zero.reset();
    return true;
  }
  return !operand.has_small_floats() && std::ranges::all_of(*numbers, [&](double zero) {
    return Scalar::from_double(dtype, zero).as_double() == zero;
  });
}

// Whether both scales and both zero points are the same for all the terms of each sum.
bool have_one_scale_for_each_sum(const Node& product, const ScaledLevels& left,
                                 const ScaledLevels& right) {
  if (product.op == Op::kMatMul) return !left.varies_along(-1) && !right.varies_along(-2);
  for (int axis = 1; axis < product.type().rank(); ++axis) {
    if (left.varies_along(axis) || right.varies_along(axis)) return false;
  }
  return true;
}

Size terms_of(const Node& product) {
  const Shape& weight = product.operands[1].shape();
  return product.op == Op::kMatMul ? product.operands[0].size(-1)
                                   : graphc::product(std::span(weight).subspan(1));
}

class LevelMultiplier {
 public:
  LevelMultiplier(const Function& function, std::vector<SourceNode>& sources)
      : rewriter_(function),
        builder_(rewriter_.builder()),
        readers_(function, rewriter_),
        sources_(sources) {
    for (const auto& node : function.nodes()) {
      if (const auto attention = match_attention(*node)) {
        in_attention_.insert({attention->scores, attention->output});
      }
    }
  }

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      if (node.op == Op::kCast) return from_unsigned_levels(node);
      if (node.op == Op::kSub) return with_one_zero_point(node);
      if (node.kind() != OpKind::kContraction || node.operands.size() != 2) return std::nullopt;
      return multiply(node);
    });
  }

 private:
  bool is_only_widened(const Node& node) const {
    return readers_.are_all_uses(node) &&
           std::ranges::all_of(readers_.of(node), [&](const Node* reader) {
             return reader->op == Op::kView ? is_only_widened(*reader) : widens(*reader);
           });
  }

  static bool widens(const Node& cast) {
    return cast.op == Op::kCast && is_lossless_cast(cast.operands[0].dtype(), cast.type().dtype);
  }

  // The host multiplies unsigned activations, so those that it makes are stored 128 higher.
  std::optional<Value> from_unsigned_levels(const Node& cast) {
    const Value levels = under_views(cast.operands[0]);
    if (cast.device != Device::kHost || levels.dtype() != DType::kI8 || !levels.is(Op::kQuantize) ||
        levels.node->device != Device::kHost || !is_only_widened(*levels.node)) {
      return std::nullopt;
    }
    const Value raised = with_other_sign(builder_, rewriter_[cast.operands[0]]);
    const Value lowered = builder_.sub(builder_.cast(raised, cast.type().dtype), 128);
    lowered_.insert(lowered);
    return lowered;
  }

  // (x - 128) - zero is x - (zero + 128).
  std::optional<Value> with_one_zero_point(const Node& sub) {
    const Value lowered = rewriter_[sub.operands[0]];
    if (!lowered_.contains(lowered) || is_half(lowered.dtype())) return std::nullopt;
    const Value zero = Placed(rewriter_[sub.operands[1]]).uncast().compact(builder_);
    if (zero.dtype() == DType::kI8) {
      const Value raised = builder_.cast(with_other_sign(builder_, zero), lowered.dtype());
      return builder_.sub(lowered.node->operands[0], raised);
    }
    if (!is_made_of_constants(zero) || zero.dtype() != lowered.dtype()) return std::nullopt;
    const auto is_level = [](double number) {
      return number == std::round(number) && std::abs(number) <= 128;
    };
    if (!std::ranges::all_of(numbers_of(zero), is_level)) return std::nullopt;
    return builder_.sub(lowered.node->operands[0], folded(builder_, builder_.add(zero, 128)));
  }

  // Why the product stays as it is, or nothing.
  std::string_view obstacle(const Node& node, ScaledLevels& left, ScaledLevels& right) const {
    if (left.has_small_floats() || right.has_small_floats()) {
      if (node.device == Device::kHost) return "the host does not multiply 8-bit floats";
      if (!suits_tensor_cores(left) || !suits_tensor_cores(right)) {
        return "tensor cores multiply 8-bit floats only if both operands are e4m3fn or e5m2";
      }
    } else if (!is_byte(left.levels.source.dtype()) || !is_byte(right.levels.source.dtype())) {
      return "its levels have more than 8 bits";
    } else if (is_float(node.type().dtype) && terms_of(node).range().max > kLongestExactSum) {
      return "its sums may be too long for 32-bit integers";
    }
    if (in_attention_.contains(&node)) return "it is part of a fused attention";
    if (!have_one_scale_for_each_sum(node, left, right)) {
      return kChangingScale;
    }
    if (!settle_zero(left) || !settle_zero(right)) return "a zero point is not one of the levels";
    return {};
  }

  std::nullopt_t leave_in_floats(const Node& node, std::string_view why) {
    if (!is_float(node.type().dtype)) return std::nullopt;
    for (const int source : node.origins) sources_[source].in_floats = why;
    return std::nullopt;
  }

  std::optional<Value> multiply(const Node& node) {
    const DType dtype = node.type().dtype;
    if (dtype == DType::kF64 || (!is_float(dtype) && dtype != DType::kI32)) return std::nullopt;
    std::optional<ScaledLevels> left = as_scaled_levels(rewriter_[node.operands[0]], node.device);
    std::optional<ScaledLevels> right = as_scaled_levels(rewriter_[node.operands[1]], node.device);
    if (!left || !right) {
      const bool has_scale = (left && left->scale) || (right && right->scale);
      const Node& weight = *node.operands[1].node;
      if (weight.op == Op::kDequantize && !weight.get<attr::Dequantize>().allows_int8) {
        return leave_in_floats(node, left ? kChangingScale : kOneOperand);
      }
      return has_scale ? leave_in_floats(node, kOneOperand) : std::nullopt;
    }
    if (const std::string_view why = obstacle(node, *left, *right); !why.empty()) {
      return leave_in_floats(node, why);
    }
    const Value sums = left->has_small_floats()
                           ? product_of_floats(node, *left, *right)
                           : centred_product(builder_, node, centring(*left), centring(*right));
    if (!is_float(dtype)) return sums;
    merge_into(builder_.site().origins, left->origins);
    merge_into(builder_.site().origins, right->origins);
    return builder_.cast(scaled(node, builder_.cast(sums, DType::kF32), *left, *right), dtype);
  }

  Value product_of_floats(const Node& node, const ScaledLevels& left, const ScaledLevels& right) {
    std::vector<Value> operands = {left.levels.whole(builder_), right.levels.whole(builder_)};
    const Type type{DType::kF32, node.type().shape};
    return builder_.append(node.op, std::move(operands), {type}, node.attributes).value();
  }

  Levels centring(const ScaledLevels& operand) {
    Value zero;
    if (operand.zero) {
      zero = folded(builder_, builder_.cast(operand.zero->compact(builder_), DType::kI32));
    }
    return {operand.levels.whole(builder_), zero, is_stored_once(operand.levels)};
  }

  Value scaled(const Node& node, Value sums, const ScaledLevels& left, const ScaledLevels& right) {
    const auto real = [&](const std::optional<Placed>& scale) {
      return scale ? builder_.cast(scale->compact(builder_), DType::kF32)
                   : builder_.fill(DType::kF32, 1);
    };
    const Value by_row = real(left.scale);
    const Value by_column = along_columns(builder_, node, real(right.scale));
    if (by_row.type().element_count() != 1 && by_column.type().element_count() != 1) {
      return builder_.mul(builder_.mul(sums, by_row), folded(builder_, by_column));
    }
    if (!left.scale && !right.scale) return sums;
    return builder_.mul(sums, folded(builder_, builder_.mul(by_row, by_column)));
  }

  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
  std::vector<SourceNode>& sources_;
  std::unordered_set<const Node*> in_attention_;
  std::unordered_set<Value> lowered_;  // what from_unsigned_levels has made
};

}  // namespace

FunctionRef multiply_levels(const Function& function, std::vector<SourceNode>& sources) {
  return LevelMultiplier(function, sources).run();
}

}  // namespace graphc
