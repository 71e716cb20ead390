#include "passes/weights/pack_quantized.h"

#include <algorithm>

#include "ir/casts.h"
#include "ir/index_map.h"
#include "ir/ops/quantization.h"
#include "passes/analysis/views.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// Dequantizing and unpacking each take a few operators, and the calls here nest no deeper.
constexpr int kLongestChain = 8;
constexpr int64_t kLevelsInVector = 16;

bool is_made_of_constants(Value value, int depth = kLongestChain) {
  if (depth == 0 || !constant_sizes(value.shape())) return false;
  if (!has_fixed_map(*value.node) && value.node->kind() != OpKind::kElementwise) {
    return value.is(Op::kConstant) || value.is(Op::kFill);
  }
  return std::ranges::all_of(value.node->operands, [&](Value operand) {
    return is_made_of_constants(operand, depth - 1);
  });
}

// Whether it is the last step of ops::unpack_bits, which leaves four bits of each byte.
bool is_nibbles(Value value) {
  value = under_views(value);
  if (!value.is(Op::kShiftRight)) return false;
  const Value count = value.node->operands[1];
  return count.is(Op::kFill) && count.node->get<attr::Fill>().value.as_int() == 4;
}

struct Stored {
  Value tensor;
  Size position;
};

// Follows first operands to what an element is made from.
Stored source_of(Value value, Size position) {
  for (; !value.node->operands.empty(); value = value.node->operands[0]) {
    if (!value.is(Op::kView)) continue;
    position =
        apply_index_map(value.node->get<attr::IndexMap>().expression, value.shape(), position);
  }
  return {value, position};
}

class Transposer {
 public:
  explicit Transposer(Rewriter& rewriter) : rewriter_(rewriter), builder_(rewriter.builder()) {}

  bool changes(Value value, int depth = kLongestChain) const {
    if (is_byte(value.dtype())) return lies_along_columns(value);
    return depth > 0 && value.node->kind() == OpKind::kElementwise &&
           rewriter_.uses(*value.node) == 1 &&
           std::ranges::any_of(value.node->operands,
                               [&](Value operand) { return changes(operand, depth - 1); });
  }

  Value transposed(Value value) {
    if (!changes(value)) return builder_.move_axis(rewriter_[value], 0, 1);
    merge_into(builder_.site().origins, value.node->origins);
    if (is_byte(value.dtype())) return stored_again(value);
    std::vector<Value> operands;
    for (const Value operand : value.node->operands) operands.push_back(transposed(operand));
    const Type type{value.dtype(), {value.size(1), value.size(0)}};
    return builder_.append(value.node->op, std::move(operands), {type}, value.node->attributes)
        .value();
  }

 private:
  bool lies_along_columns(Value levels) const {
    if (!is_made_of_constants(levels)) return false;
    const int in_byte = is_nibbles(levels) ? 2 : 1;
    const Stored first = source_of(levels, 0);
    return first.tensor.is(Op::kConstant) && rewriter_.uses(*first.tensor.node) == 1 &&
           first.tensor.type().bytes() * in_byte == levels.type().element_count() &&
           source_of(levels, levels.size(1) * in_byte).position != first.position + 1;
  }

  Value stored_again(Value value) {
    const Value levels = builder_.move_axis(rewriter_[value], 0, 1);
    if (!is_nibbles(value)) return stored(builder_, levels);
    const Value bits = builder_.bitcast(levels, DType::kU8);
    const auto every_second = [&](int first) {
      return builder_.narrow(bits, 1, first, floor_div(bits.size(1), 2), 2);
    };
    const Value low = builder_.binary(Op::kAnd, every_second(0), 15);
    const Value high = builder_.binary(Op::kShiftLeft, every_second(1), 4);
    const Value packed = stored(builder_, builder_.binary(Op::kOr, low, high));
    return ops::unpack_bits(builder_, packed, 4, value.dtype() == DType::kI8);
  }

  Rewriter& rewriter_;
  Builder& builder_;
};

}  // namespace

std::optional<Value> with_levels_along_depth(Rewriter& rewriter, Value weight) {
  if (weight.rank() != 2 || !constant_sizes(weight.shape()) || weight.type().element_count() == 0 ||
      !exact_quotient(weight.size(0), kLevelsInVector)) {
    return std::nullopt;
  }
  Transposer transposer(rewriter);
  if (!transposer.changes(weight)) return std::nullopt;
  return rewriter.builder().move_axis(transposer.transposed(weight), 0, 1);
}

}  // namespace graphc
