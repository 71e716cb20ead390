// Operators that make a tensor from nothing but sizes and attributes: constants, ranges and draws.
#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

Items constant(Builder& b, const Call& n) {
  if (n.has("value")) return {n.tensor("value")};
  if (n.has("sparse_value")) return {n.tensor("sparse_value")};
  if (n.has("value_int")) return {b.size_scalar(n.integer("value_int"))};
  if (n.has("value_ints")) return {b.size_vector(n.shape("value_ints"))};
  if (n.has("value_float")) return {b.fill(DType::kF32, n.real("value_float"))};
  if (!n.has("value_floats")) throw InputError("only constants that hold numbers are supported");
  const std::vector<double> given = n.reals("value_floats");
  const std::vector<float> values(given.begin(), given.end());
  return {b.constant(Tensor::from_vector(DType::kF32, {std::ssize(values)}, values))};
}

Value constant_of_shape(Builder& b, const Call& n) {
  const Value value = n.has("value") ? n.tensor("value").tensor : b.fill(DType::kF32, 0);
  return b.broadcast_to(b.reshape(value, {}), n.sizes(0, kNotNegative));
}

Value eye_like(Builder& b, const Call& n) {
  const Value x = n.input(0);
  ops::expect_rank(x, 2, "the input");
  return ops::eye(b, x.size(0), x.size(1), n.integer("k", 0), n.dtype("dtype", x.dtype()));
}

Value range(Builder& b, const Call& n) {
  const DType dtype = n.input(0).dtype();
  n.ignore({"stash_type"});  // steps are never taken below f32
  if (!is_float(dtype)) {
    const Size start = n.size(0);
    const Size limit = n.size(1);
    const Size step = n.size(2);
    b.require(1 - is_equal(step, 0), "the step must not be 0");
    const auto element = [&](const Shape& at) { return start + at[0] * step; };
    return b.index_tensor({max(ceil_div(limit - start, step), 0)}, element, dtype);
  }
  const auto scalar = [&](size_t i) { return ops::widen(b, b.reshape(n.input(i), {})); };
  const Value start = scalar(0);
  const Value step = scalar(2);
  const Value steps = b.unary(Op::kCeil, b.div(b.sub(scalar(1), start), step));
  const Size count = b.read_sizes(ops::relu(b, b.cast(steps, DType::kI64)), kNotNegative).front();
  return b.cast(b.add(start, b.mul(b.iota({count}, 0, start.dtype()), step)), dtype);
}

ops::RandomKey key_of(const Call& n) {
  return n.walker().random_key(n.optional_real("seed"));
}

// The "Like" forms take the shape, and the default type, from their input.
Type drawn_type(Builder& b, const Call& n) {
  const Type like = n.optional(0) ? n.input(0).type() : Type{DType::kF32, n.shape("shape")};
  for (const Size size : like.shape) b.require(is_less_equal(0, size), "a size is negative");
  const DType dtype = n.dtype("dtype", like.dtype);
  if (!is_float(dtype)) throw InputError("cannot draw numbers of type {}", to_string(dtype));
  return {dtype, like.shape};
}

Value stretched(Builder& b, Value draws, double offset, double scale) {
  const Value wide = ops::scaled(b, ops::widen(b, draws), scale);
  return b.cast(offset == 0 ? wide : b.add(wide, offset), draws.dtype());
}

Value random_uniform(Builder& b, const Call& n) {
  const Type type = drawn_type(b, n);
  const double low = n.real("low", 0);
  const Value draws = ops::random_uniform(b, key_of(n), type.shape, type.dtype);
  return stretched(b, draws, low, n.real("high", 1) - low);
}

Value random_normal(Builder& b, const Call& n) {
  const Type type = drawn_type(b, n);
  const Value draws = ops::random_normal(b, key_of(n), type.shape, type.dtype);
  return stretched(b, draws, n.real("mean", 0), n.real("scale", 1));
}

Value bernoulli(Builder& b, const Call& n) {
  const Value chances = ops::widen(b, n.input(0));
  const Value draws = ops::random_uniform(b, key_of(n), chances.shape(), chances.dtype());
  return b.cast(b.less(draws, chances), n.dtype("dtype", n.input(0).dtype()));
}

// A sample is the number of classes whose running total a uniform draw has reached.
Value multinomial(Builder& b, const Call& n) {
  const Value logits = ops::widen(b, n.input(0));
  ops::expect_rank(logits, 2, "the input");
  const int64_t samples = n.integer("sample_size", 1);
  if (samples < 0) throw InputError("sample_size must not be negative");
  const Value totals = b.unsqueeze(b.scan(Op::kAdd, ops::softmax(b, logits, 1), 1), 1);
  const Value draws =
      ops::random_uniform(b, key_of(n), {logits.size(0), samples, 1}, totals.dtype());
  const Value reached = b.less_equal(totals, b.mul(draws, b.reduce(Op::kMax, totals, {2}, true)));
  return b.reduce(Op::kAdd, b.cast(reached, n.dtype("dtype", DType::kI32)), {2});
}

Items dropout(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const DType mask_type = n.opset() < 10 ? x.dtype() : DType::kBool;
  const Value training = n.optional(2) ? n.input(2) : b.fill(DType::kBool, 0);
  if (b.known_sizes(training) == Shape{0}) {
    refuse_old_training_mode(n);
    n.ignore({"ratio", "seed"});
    n.ignore_input(1);
    return {x, b.fill(mask_type, 1, x.shape())};
  }

  const Value wide = ops::widen(b, x);
  const Value asked = n.optional(1) ? b.cast(n.input(1), wide.dtype()) : b.fill(wide.dtype(), 0.5);
  const Value ratio = b.select(training, asked, 0);
  std::optional<double> seed;
  if (n.has("seed")) seed = static_cast<double>(n.integer("seed"));
  const Value draws = ops::random_uniform(b, n.walker().random_key(seed), x.shape(), wide.dtype());
  const Value kept = b.less_equal(ratio, draws);
  return {b.cast(b.select(kept, b.div(wide, b.sub(1, ratio)), 0), x.dtype()), kept};
}

constexpr Operator kGeneratorsOperators[] = {
    {"Bernoulli", 15, bernoulli},
    {"Constant", 1, constant, "no strings"},
    {"ConstantOfShape", 9, constant_of_shape},
    {"Dropout", 1, dropout},
    {"EyeLike", 9, eye_like},
    {"Multinomial", 7, multinomial},
    {"RandomNormal", 1, random_normal},
    {"RandomNormalLike", 1, random_normal},
    {"RandomUniform", 1, random_uniform},
    {"RandomUniformLike", 1, random_uniform},
    {"Range", 11, range},
};

}  // namespace

Operators generator_operators() {
  return kGeneratorsOperators;
}

}  // namespace graphc::onnx
