// Random numbers and dropout. The distributions are PyTorch's; the numbers are graphc's own.
#include "ir/ops/random.h"

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

Value uniform(Call& c, const Shape& shape, DType dtype = DType::kF32) {
  return ops::random_uniform(c.b, c.random_key, shape, dtype);
}

Object rand(Call& c) {
  const Type type = c.requested_type(DType::kF32);
  const Value unit = uniform(c, type.shape, type.dtype);
  const double low = c.number_or("from", 0);
  return c.b.add(ops::scaled(c.b, unit, c.number_or("to", 1) - low), low);
}

Object randn(Call& c) {
  const Type type = c.requested_type(DType::kF32);
  const Value unit = ops::random_normal(c.b, c.random_key, type.shape, type.dtype);
  return c.b.add(ops::scaled(c.b, unit, c.number_or("std", 1)), c.number_or("mean", 0));
}

Object randint(Call& c) {
  const Type type = c.requested_type(DType::kI64);
  const Size low = c.size_or("low", 0);
  const Value offset = c.b.mul(uniform(c, type.shape, DType::kF64), c.size("high") - low);
  return c.b.cast(c.b.add(c.b.cast(offset, DType::kI64), low), type.dtype);
}

Object bernoulli(Call& c) {
  const Value x = c.self();
  const Value chance = c.operand(c.has("p") ? "p" : "self", DType::kF32);
  return c.b.cast(c.b.less(uniform(c, x.shape()), chance), x.dtype());
}

// Each category waits an exponential time that its weight shortens, and the earliest win.
Object multinomial(Call& c) {
  Value weights = c.operand("self", DType::kF32);
  const Size count = c.size("num_samples");
  const bool replaces = c.flag("replacement");
  if (replaces) {
    Shape shape = weights.shape();
    shape.insert(shape.begin() + normalize_axis(-1, weights.rank()), count);
    weights = c.b.broadcast_to(c.b.unsqueeze(weights, -2), shape);
  }
  const Value wait = c.b.unary(Op::kNeg, c.b.unary(Op::kLog, uniform(c, weights.shape())));
  const Value winners =
      ops::top_k(c.b, c.b.div(weights, wait), replaces ? 1 : count, -1, true).positions;
  return replaces ? c.b.squeeze(winners, -1) : winners;
}

// Whole channels are dropped if `independent_axes` is 2.
List drop(Call& c, int independent_axes) {
  const Value x = c.self();
  const double p = c.number("p");
  Shape shape = x.shape();
  for (int axis = independent_axes; axis < x.rank(); ++axis) shape[axis] = 1;
  const Value kept = c.b.less_equal(p, uniform(c, shape));
  return {c.b.select(kept, ops::scaled(c.b, x, p < 1 ? 1 / (1 - p) : 0), 0), kept};
}

Object dropout(Call& c, int independent_axes) {
  if (!c.flag("train") || c.number("p") == 0) return c.self_id();
  return drop(c, independent_axes).front();
}

}  // namespace

void add_random(OperatorTable& t) {
  constexpr std::string_view kLike = "self, dtype=None, memory_format=None";
  t.add("rand", "size, dtype=None", kRandom, rand);
  t.add("rand_like", kLike, kRandom, rand);
  t.add("uniform", "self, from=0.0, to=1.0", kRandom, rand);
  t.add("randn", "size, dtype=None", kRandom, randn);
  t.add("randn_like", kLike, kRandom, randn);
  t.add("normal_functional normal_", "self, mean=0.0, std=1.0", kRandom, randn);
  t.add("normal.float_float", "mean, std, size, dtype=None", kRandom, randn);
  t.add("randint", "high, size, dtype=None", kRandom, randint);
  t.add("randint.low", "low, high, size, dtype=None", kRandom, randint);
  t.add("randperm", "n, dtype=None", kRandom, [](Call& c) {
    const Value order = c.b.argsort(uniform(c, {c.size("n")}, DType::kF64), 0, false);
    return c.b.cast(order, c.dtype_or(DType::kI64));
  });
  t.add("bernoulli", "self", kRandom, bernoulli);
  t.add("bernoulli.p|Tensor", "self, p", kRandom, bernoulli);
  t.add("bernoulli_.float", "self, p=0.5", kRandom, bernoulli);
  t.add("multinomial", "self, num_samples, replacement=False", kRandom, multinomial);

  constexpr int kDropout = kRandom | kView | kKeepsLayout;
  const auto each_element = [](Call& c) { return dropout(c, c.self().rank()); };
  const auto each_channel = [](Call& c) { return dropout(c, 2); };
  const auto only_in_eval = [](Call& c) {
    refuse_training_if(c.flag("train"));
    return c.self_id();
  };
  t.add("dropout", "input, p, train", kDropout, each_element);
  t.add("dropout_", "self, p, train", kDropout, each_element);
  t.add("feature_dropout", "input, p, train", kDropout, each_channel);
  t.add("feature_dropout_", "self, p, train", kDropout, each_channel);
  t.add("alpha_dropout feature_alpha_dropout", "input, p, train", kView, only_in_eval);
  t.add("alpha_dropout_ feature_alpha_dropout_", "self, p, train", kView, only_in_eval);
  t.add("native_dropout", "input, p, train", kRandom | kKeepsLayout, [](Call& c) {
    const Value x = c.self();
    if (!c.has("train") || c.flag("train")) return drop(c, x.rank());
    return List{x, c.b.fill(DType::kBool, 1, x.shape())};
  });
}

}  // namespace graphc::fx
