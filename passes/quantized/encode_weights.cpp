#include "passes/quantized/encode_weights.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "ir/casts.h"
#include "ir/encoding.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/quantized/scaled_levels.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// With shorter blocks, the scales would outweigh the levels.
constexpr int64_t kShortestBlock = 8;

// For how many steps along the depth a parameter stays the same, if it does so in whole blocks.
std::optional<int64_t> block_of(const Placed& parameter) {
  const std::vector<Size> at = coordinates(parameter.shape);
  const Size k = at[at.size() - 2];
  const int64_t depth = parameter.shape[at.size() - 2].value();
  if (!parameter.varies_along(-2)) return depth;
  SizeBindings corner;
  for (const Size symbol : parameter.position.symbols()) corner[symbol] = 0;
  const int64_t first = parameter.position.evaluate(corner);
  int64_t& block = corner[k];
  while (block < depth && parameter.position.evaluate(corner) == first) ++block;
  if (block < kShortestBlock) return std::nullopt;
  const Size within = Size::index("within", block);
  const Size start = Size::index("block", ceil_div(depth, block)) * block;
  const bool stays = !parameter.position.substitute({{k, start + within}}).mentions(within);
  return stays ? std::optional(block) : std::nullopt;
}

bool is_known(const std::optional<Placed>& parameter) {
  const auto is_coordinate = [](Size symbol) { return symbol.index_extent().has_value(); };
  return !parameter || (is_made_of_constants(parameter->source) &&
                        std::ranges::all_of(parameter->position.symbols(), is_coordinate));
}

std::optional<int64_t> common_block(const ScaledLevels& weight) {
  const int64_t depth = weight.levels.shape[weight.levels.shape.size() - 2].value();
  int64_t common = 0;
  for (const std::optional<Placed>& parameter : {weight.scale, weight.zero}) {
    const std::optional<int64_t> block = parameter ? block_of(*parameter) : depth;
    if (!block) return std::nullopt;
    if (*block < depth) common = std::gcd(common, *block);
  }
  if (common == 0) return depth;
  return common >= kShortestBlock ? std::optional(common) : std::nullopt;
}

Value by_block(Builder& builder, const Placed& parameter, int64_t block) {
  Shape shape = parameter.shape;
  const size_t depth = shape.size() - 2;
  shape[depth] = ceil_div(shape[depth], block);
  return parameter.seen_as(builder, std::move(shape), [&](std::vector<Size> at) {
    at[depth] *= block;
    return at;
  });
}

// Zero points that are all one level join the attributes. Other levels keep the levels' type.
Value zero_points(Builder& builder, const ScaledLevels& weight, attr::Dequantize& attributes) {
  if (!weight.zero) return {};
  Placed zero = *weight.zero;
  const std::vector<double> numbers =
      numbers_of(zero.source.is(Op::kFill) ? zero.compact(builder) : zero.source);
  const DType dtype = weight.has_small_floats() ? DType::kI8 : weight.levels.source.dtype();
  const auto is_level = [&](double number) {
    return Scalar::from_double(dtype, number).as_double() == number;
  };
  const bool are_levels = std::ranges::all_of(numbers, is_level);
  if (are_levels && std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end()) {
    attributes.zero = static_cast<int>(numbers.front());
    return {};
  }
  zero.source = builder.cast(zero.source, are_levels ? dtype : DType::kF32);
  if (zero.source != weight.zero->source) zero.source = folded(builder, zero.source);
  return by_block(builder, zero, attributes.block);
}

std::optional<Value> encode(Rewriter& rewriter, const Node& matmul) {
  Builder& builder = rewriter.builder();
  const Value a = rewriter[matmul.operands[0]];
  const auto weight = as_scaled_levels(rewriter[matmul.operands[1]], matmul.device);
  if (!weight || !is_stored_once(weight->levels) || !is_known(weight->scale) ||
      !is_known(weight->zero)) {
    return std::nullopt;
  }
  const Value source = weight->levels.source;
  const bool is_packed = source.is(Op::kUnpack) && is_integer(source.dtype());
  const bool is_symmetric =
      weight->has_small_floats() || (source.dtype() == DType::kI8 && !is_packed);
  const std::optional<int64_t> block = common_block(*weight);
  if (!block || (!weight->has_small_floats() && !is_byte(source.dtype())) ||
      (is_symmetric && !weight->scale && !weight->zero)) {
    return std::nullopt;
  }
  attr::Dequantize attributes{*block};
  const Value levels = weight->levels.whole(builder);
  const Value zeros = zero_points(builder, *weight, attributes);
  const Placed scale =
      weight->scale.value_or(Placed(builder.fill(DType::kF32, 1, weight->levels.shape)));
  if (!is_float(scale.source.dtype())) return std::nullopt;
  if (is_symmetric && levels.size(-2) == *block && !zeros && attributes.zero == 0) {
    const Value bare =
        levels.dtype() == a.dtype()
            ? levels
            : builder.append(Op::kCast, {levels}, {{a.dtype(), levels.shape()}}).value();
    const Type wide{DType::kF32, matmul.type().shape};
    const Value sums = builder.append(Op::kMatMul, {a, bare}, {wide}).value();
    merge_into(builder.site().origins, weight->origins);
    const Value factors = folded(builder, builder.cast(scale.compact(builder), DType::kF32));
    return builder.cast(builder.mul(sums, factors), matmul.type().dtype);
  }
  std::vector<Value> parts = {levels, by_block(builder, scale, *block)};
  if (zeros) parts.push_back(zeros);
  const Type type{a.dtype(), levels.shape()};
  const Origins own = std::exchange(builder.site().origins, weight->origins);
  const Value dequantized = builder.append(Op::kDequantize, parts, {type}, attributes).value();
  builder.site().origins = own;
  return rewriter.remake(matmul, {a, dequantized});
}

}  // namespace

FunctionRef encode_weights(const Function& function) {
  Rewriter rewriter(function);
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    const bool fits =
        node.op == Op::kMatMul && is_float(node.type().dtype) && node.type().dtype != DType::kF64;
    return fits ? encode(rewriter, node) : std::nullopt;
  });
}

}  // namespace graphc
