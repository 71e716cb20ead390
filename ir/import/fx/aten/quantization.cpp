// What PyTorch's quantizers write: the quantized_decomposed operators, and fake quantization.
#include "ir/ops/quantization.h"

#include <limits>
#include <utility>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"

namespace graphc::fx {
namespace {

constexpr double kEpsilon = std::numeric_limits<float>::epsilon();

// They broadcast against the data. The zero point may be none.
struct Parameters {
  Value scale;
  Value zero_point;
};
using Spread = Parameters (*)(Call&);

// PyTorch takes a per-tensor scale as a Python number, and so inverts it in f64.
Parameters per_tensor(Call& c) {
  return {c.b.reshape(c.operand("scale", DType::kF64), {}),
          c.b.reshape(c.operand("zero_point", DType::kI32), {})};
}

Parameters spread_along(Call& c, int axis, int64_t block) {
  const auto spread = [&](Value given) {
    return given ? ops::spread_parameter(c.b, given, c.self().shape(), axis, block) : given;
  };
  // As integers, the blocks of a small tensor would be folded into one number for each element.
  Value zero_point = c.optional_tensor(c.either("zero_point", "zero_points"));
  if (zero_point && block > 0) zero_point = c.b.cast(zero_point, DType::kF32);
  return {spread(ops::widen(c.b, c.tensor(c.either("scale", "scales")))), spread(zero_point)};
}

Parameters per_channel(Call& c) {
  return spread_along(c, c.axis("axis", c.self().rank()), 0);
}

Parameters per_group(Call& c) {
  if (c.integer("group_size") < 1) throw InputError("group_size must be positive");
  return spread_along(c, -1, c.integer("group_size"));
}

Parameters per_token(Call& c) {
  return {ops::widen(c.b, c.tensor("scales")), c.tensor("zero_points")};
}

Range range_of(const Call& c) {
  return {c.integer("quant_min"), c.integer("quant_max")};
}

Value steps_of(Call& c, Value scale) {
  const Value inverse = c.b.div(1, scale);
  const DType dtype = scale.rank() == 0 ? DType::kF32 : scale.dtype();
  return c.b.mul(c.b.cast(c.self(), dtype), c.b.cast(inverse, dtype));
}

DType level_type(const Call& c) {
  const DType dtype = c.dtype_or(DType::kI8);
  if (!is_integer(dtype)) {
    throw InputError("levels of type {} are not supported; quantize to integers", to_string(dtype));
  }
  return dtype;
}

template <Spread kSpread>
Object quantize(Call& c) {
  const Parameters parameters = kSpread(c);
  const Value zero_point = parameters.zero_point;
  const DType dtype = level_type(c);
  const Value steps = steps_of(c, parameters.scale);
  if (c.is_tensor("quant_min")) {
    const auto bound = [&](Call::Key key) {
      return c.b.sub(c.b.reshape(c.operand(key, DType::kF32), {}),
                     c.b.cast(zero_point, DType::kF32));
    };
    const Value low = bound("quant_min");
    return ops::round_to_levels(c.b, ops::clip(c.b, steps, low, bound("quant_max")), zero_point,
                                dtype);
  }
  return ops::round_to_levels(c.b, steps, zero_point, dtype, range_of(c));
}

// These add the zero point before they round, which decides ties otherwise.
template <Spread kSpread>
Object quantize_shifted(Call& c) {
  const auto [scale, zero_point] = kSpread(c);
  const Value steps = steps_of(c, scale);
  return ops::round_to_levels(c.b, c.b.add(steps, c.b.cast(zero_point, steps.dtype())), {},
                              level_type(c), range_of(c));
}

// A cast of a spread parameter would be made for each element.
Value cast_unspread(Builder& b, Value parameter, DType dtype) {
  if (!parameter.is(Op::kView)) return b.cast(parameter, dtype);
  const Size position = parameter.node->get<attr::IndexMap>().expression;
  return b.flat_view(b.cast(parameter.node->operands[0], dtype), parameter.shape(),
                     [&](const Shape&) { return position; });
}

Value real_values(Builder& b, Value levels, Parameters parameters, DType dtype) {
  Value zero_point = parameters.zero_point;
  if (zero_point && is_integer(zero_point.dtype())) zero_point = b.cast(zero_point, levels.dtype());
  const Value scale = cast_unspread(b, parameters.scale, ops::widened(dtype));
  return b.cast(ops::dequantize(b, levels, scale, zero_point), dtype);
}

template <Spread kSpread>
Object dequantize(Call& c) {
  return real_values(c.b, c.self(), kSpread(c),
                     c.dtype_or(DType::kF32, c.either("out_dtype", "output_dtype")));
}

DType narrowest_type_for(Range range) {
  for (const DType dtype : {DType::kU8, DType::kI8, DType::kU16, DType::kI16}) {
    const Range own{Scalar::lowest(dtype).as_int(), Scalar::highest(dtype).as_int()};
    if (own.contains(range.min) && own.contains(range.max)) return dtype;
  }
  return DType::kI32;
}

template <Spread kSpread>
Object fake_quantize(Call& c) {
  Parameters parameters = kSpread(c);
  parameters.scale = c.b.cast(parameters.scale, DType::kF32);
  const Range range = range_of(c);
  Value steps = steps_of(c, parameters.scale);
  Value zero_point = parameters.zero_point;
  if (is_float(zero_point.dtype())) {
    steps = c.b.add(steps, c.b.cast(std::exchange(zero_point, {}), DType::kF32));
  }
  const Value levels =
      ops::round_to_levels(c.b, steps, zero_point, narrowest_type_for(range), range);
  return real_values(c.b, levels, parameters, c.self().dtype());
}

template <Spread kSpread>
Object fake_quantize_with_mask(Call& c) {
  return List{fake_quantize<kSpread>(c), only_for_training()};
}

Object chosen(Builder& b, Value scale, Value zero_point, const Shape& shape) {
  return List{b.reshape(b.cast(scale, DType::kF64), shape),
              b.reshape(b.cast(zero_point, DType::kI64), shape)};
}

template <bool kSymmetric>
Object choose_per_tensor(Call& c) {
  Builder& b = c.b;
  const auto [lowest, highest] = ops::range_with_zero(b, ops::widen(b, c.self()));
  const Range range = range_of(c);
  const auto steps = static_cast<double>(range.max - range.min);
  if (kSymmetric) {
    const Value largest = b.max(b.unary(Op::kNeg, lowest), highest);
    const Value middle = b.fill(DType::kI64, level_type(c) == DType::kU8 ? 128 : 0);
    return chosen(b, b.max(b.div(largest, steps / 2), c.number("eps")), middle, {1});
  }
  const Value scale = b.max(b.div(b.sub(highest, lowest), steps), c.number("eps"));
  const Value zero_point = b.sub(range.min, b.unary(Op::kRound, b.div(lowest, scale)));
  return chosen(b, scale, ops::clip(b, zero_point, range.min, range.max), {1});
}

Object choose_per_token(Call& c) {
  Builder& b = c.b;
  const Value x = c.self().dtype() == DType::kF16 ? ops::widen(b, c.self()) : c.self();
  const Value scale = b.div(b.max(b.reduce(Op::kMax, b.unary(Op::kAbs, x), {-1}, true), 1e-5), 127);
  return List{scale, b.fill(DType::kI64, 0, scale.shape())};
}

Object choose_per_token_asymmetric(Call& c) {
  Builder& b = c.b;
  const Value lowest = b.min(b.reduce(Op::kMin, c.self(), {-1}, true), 0);
  const Value highest = b.max(b.reduce(Op::kMax, c.self(), {-1}, true), 0);
  const Value scale = b.max(b.div(b.sub(highest, lowest), 255), kEpsilon);
  const Value low = b.div(lowest, scale);
  const Value high = b.div(highest, scale);
  const Value leans_high = b.less(0, b.add(b.add(-128, low), b.add(127, high)));
  const Value zero_point = b.select(leans_high, b.sub(-128, low), b.sub(127, high));
  return chosen(b, scale, b.unary(Op::kRound, ops::clip(b, zero_point, -128, 127)), scale.shape());
}

}  // namespace

void add_quantization(OperatorTable& t) {
  const auto add = [&](std::string_view name, const std::string& parameters, Lowering lower) {
    t.add(fmt::format("quantized_decomposed::{}", name), parameters, kKeepsLayout, lower);
  };
  const std::string whole = "input, scale, zero_point, quant_min, quant_max";
  const std::string along = "input, scales, zero_points, axis, quant_min, quant_max";
  const std::string parts = "input, scales, zero_points, quant_min, quant_max";
  add("quantize_per_tensor.default|tensor|tensor2", whole + ", dtype", quantize<per_tensor>);
  add("quantize_per_channel", along + ", dtype", quantize<per_channel>);
  add("quantize_per_token", parts + ", dtype", quantize_shifted<per_token>);
  add("quantize_per_channel_group", parts + ", dtype, group_size", quantize_shifted<per_group>);
  add("dequantize_per_tensor.default|tensor|tensor2", whole + ", dtype, out_dtype=None",
      dequantize<per_tensor>);
  add("dequantize_per_channel", along + ", dtype, out_dtype=None", dequantize<per_channel>);
  add("dequantize_per_token", parts + ", dtype, output_dtype", dequantize<per_token>);
  add("dequantize_per_channel_group", parts + ", dtype, group_size, output_dtype",
      dequantize<per_group>);
  add("fake_quant_per_channel", along, fake_quantize<per_channel>);
  add("convert_element_type.no_fuse", "input, dtype",
      [](Call& c) -> Object { return c.b.cast(c.self(), c.dtype_or(DType::kF32)); });

  const std::string bounded = "input, quant_min, quant_max, eps, dtype";
  add("choose_qparams.tensor", bounded, choose_per_tensor<false>);
  add("choose_qparams_symmetric.tensor", bounded, choose_per_tensor<true>);
  add("choose_qparams_per_token", "input, dtype", choose_per_token);
  add("choose_qparams_per_token_asymmetric", "input, dtype", choose_per_token_asymmetric);
  add("_choose_qparams_per_token_asymmetric_impl", "input, dtype", choose_per_token_asymmetric);

  const std::string fake = "self, scale, zero_point, quant_min, quant_max";
  const std::string fake_along = "self, scale, zero_point, axis, quant_min, quant_max";
  t.add("fake_quantize_per_tensor_affine.default|tensor_qparams", fake, kKeepsLayout,
        fake_quantize<per_tensor>);
  t.add("fake_quantize_per_tensor_affine_cachemask", fake, kKeepsLayout,
        fake_quantize_with_mask<per_tensor>);
  t.add("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
        "self, scale, zero_point, fake_quant_enabled, quant_min, quant_max", kKeepsLayout,
        [](Call& c) -> Object {
          const Value enabled = c.b.reshape(c.b.less(0, c.tensor("fake_quant_enabled")), {});
          const Value rounded = c.value(fake_quantize<per_tensor>(c));
          return List{c.b.select(enabled, rounded, c.self()), only_for_training()};
        });
  t.add("fake_quantize_per_channel_affine", fake_along, kKeepsLayout, fake_quantize<per_channel>);
  t.add("fake_quantize_per_channel_affine_cachemask", fake_along, kKeepsLayout,
        fake_quantize_with_mask<per_channel>);

  t.add("_int_mm", "self, mat2", kPlain, [](Call& c) {
    const Value left = ops::centred(c.b, c.self(), {}, DType::kI32);
    return c.b.matmul(left, ops::centred(c.b, c.tensor("mat2"), {}, DType::kI32));
  });
  t.add("_weight_int8pack_mm", "self, mat2, scales", kPlain, [](Call& c) {
    const Value x = c.self();
    const Value levels = ops::centred(c.b, c.b.move_axis(c.tensor("mat2"), 0, 1), {}, x.dtype());
    const Value sums = c.b.matmul(x, levels, ops::widened(x.dtype()));
    return c.b.cast(c.b.mul(sums, c.operand("scales", sums.dtype())), x.dtype());
  });
}

}  // namespace graphc::fx
