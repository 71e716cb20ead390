// Activation functions and softmax.
#include <limits>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/normalization.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

Object gelu(Call& c) {
  const std::string approximation = c.text("approximate");
  if (approximation != "none" && approximation != "tanh") {
    throw InputError("unknown approximation '{}'", approximation);
  }
  return ops::gelu(c.b, c.self(), approximation == "tanh");
}

Object glu(Call& c) {
  const Value x = c.self();
  const int axis = c.axis("dim", x.rank());
  const Size half = floor_div(x.size(axis), 2);
  c.b.unify(2 * half, x.size(axis), "twice a half of the axis and the whole");
  const Value gate = c.b.unary(Op::kSigmoid, c.b.narrow(x, axis, half, half));
  return c.b.mul(c.b.narrow(x, axis, 0, half), gate);
}

Object prelu(Call& c) {
  const Value x = c.self();
  const Value weight = c.operand("weight", x.dtype());
  const bool is_shared = weight.type().element_count() == 1;
  const Value slope =
      is_shared ? c.b.reshape(weight, {}) : ops::along_axis(c.b, weight, 1, x.rank());
  return ops::leaky_relu(c.b, x, slope);
}

// Dynamo leaves a module's floats symbolic, so these three also take factors from the run.
Object leaky_relu(Call& c) {
  if (const auto slope = c["negative_slope"].constant())
    return ops::leaky_relu(c.b, c.self(), *slope);
  const Value x = ops::widen(c.b, c.self());
  return c.b.cast(ops::leaky_relu(c.b, x, c.operand("negative_slope", x.dtype())),
                  c.self().dtype());
}

Object elu(Call& c) {
  const std::optional<double> alpha = c["alpha"].constant();
  const Value y =
      ops::elu(c.b, c.self(), alpha.value_or(1), c.number("scale"), c.number("input_scale"));
  if (alpha) return y;
  return c.b.select(c.b.less(0, c.self()), y, c.b.mul(y, c.operand("alpha", y.dtype())));
}

Object softplus(Call& c) {
  if (c["beta"].constant() && c["threshold"].constant()) {
    return ops::softplus(c.b, c.self(), c.number("beta"), c.number("threshold"));
  }
  const Value x = ops::widen(c.b, c.self());
  const Value beta = c.operand("beta", x.dtype());
  const Value is_linear = c.b.less(c.operand("threshold", x.dtype()), c.b.mul(x, beta));
  const Value curve = c.b.div(ops::softplus(c.b, c.b.mul(x, beta)), beta);
  return c.b.cast(c.b.select(is_linear, x, curve), c.self().dtype());
}

Object randomized_relu(Call& c) {
  refuse_training_if(c.flag("training"));
  return ops::leaky_relu(c.b, c.self(), (c.number("lower") + c.number("upper")) / 2);
}

// What the shrink functions take away.
Value within_lambda(Call& c) {
  return ops::clip(c.b, c.self(), -c.number("lambd"), c.number("lambd"));
}

template <Value (*kFunction)(Builder&, Value, int)>
Value along_dim(Call& c) {
  const DType dtype = c.flag("half_to_float") ? DType::kF32 : c.dtype_or(c.self().dtype());
  const Value x = c.operand("self", dtype);
  const Value rows = x.rank() == 0 ? c.b.reshape(x, {1}) : x;
  return c.b.reshape(kFunction(c.b, rows, c.axis("dim", x.rank())), x.shape());
}

// A row that is all minus infinity gives zeros.
Object safe_softmax(Call& c) {
  const Value x = c.self();
  const Value open = c.b.not_equal(x, -std::numeric_limits<double>::infinity());
  const Value any_open = ops::any(c.b, open, {c.axis("dim", x.rank())}, true);
  return c.b.select(any_open, along_dim<ops::softmax>(c), 0);
}

}  // namespace

void add_activations(OperatorTable& t) {
  const auto add = [&](std::string_view names, std::string_view parameters, auto lower) {
    t.add(names, parameters, kKeepsLayout, lower);
  };
  add("relu", "self", [](Call& c) { return ops::relu(c.b, c.self()); });
  add("relu6", "self", [](Call& c) { return ops::clip(c.b, c.self(), 0, 6); });
  add("hardtanh", "self, min_val=-1, max_val=1", [](Call& c) {
    const DType dtype = c.self().dtype();
    return ops::clip(c.b, c.self(), c.operand("min_val", dtype), c.operand("max_val", dtype));
  });
  add("leaky_relu", "self, negative_slope=0.01", leaky_relu);
  add("prelu", "self, weight", prelu);
  add("_prelu_kernel", "self, weight",
      [](Call& c) { return ops::leaky_relu(c.b, c.self(), c.tensor("weight")); });
  const std::string slopes =
      "lower=0.125, upper=0.3333333333333333, training=False, generator=None";
  add("rrelu", "self, " + slopes, randomized_relu);
  add("rrelu_with_noise", "self, noise, " + slopes, randomized_relu);
  add("rrelu_with_noise_functional", "self, noise, " + slopes, [](Call& c) {
    return List{randomized_relu(c), c.tensor("noise")};
  });
  add("elu", "self, alpha=1, scale=1, input_scale=1", elu);
  add("selu", "self",
      [](Call& c) { return ops::elu(c.b, c.self(), 1.6732632423543772, 1.0507009873554805); });
  add("celu", "self, alpha=1.0",
      [](Call& c) { return ops::elu(c.b, c.self(), c.number("alpha"), 1, 1 / c.number("alpha")); });
  add("gelu", "self, approximate='none'", gelu);
  add("silu", "self", [](Call& c) { return ops::silu(c.b, c.self()); });
  add("mish", "self", [](Call& c) { return ops::mish(c.b, c.self()); });
  add("hardsigmoid", "self", [](Call& c) { return ops::hard_sigmoid(c.b, c.self()); });
  add("hardswish", "self", [](Call& c) { return ops::hard_swish(c.b, c.self()); });
  add("softplus", "self, beta=1, threshold=20", softplus);
  add("log_sigmoid", "self", [](Call& c) { return ops::log_sigmoid(c.b, c.self()); });
  add("log_sigmoid_forward", "self", [](Call& c) {
    return List{ops::log_sigmoid(c.b, c.self()), only_for_training()};
  });
  add("threshold", "self, threshold, value", [](Call& c) {
    const Value x = c.self();
    return c.b.select(c.b.less_equal(x, c.operand("threshold", x.dtype())),
                      c.operand("value", x.dtype()), x);
  });
  add("hardshrink", "self, lambd=0.5",
      [](Call& c) { return c.b.select(c.b.equal(within_lambda(c), c.self()), 0, c.self()); });
  add("softshrink", "self, lambd=0.5", [](Call& c) { return c.b.sub(c.self(), within_lambda(c)); });
  add("glu", "self, dim=-1", glu);

  const auto softmax = [](Call& c) { return along_dim<ops::softmax>(c); };
  const auto log_softmax = [](Call& c) { return along_dim<ops::log_softmax>(c); };
  t.add("softmax.int special_softmax", "self, dim, dtype=None", kPlain, softmax);
  t.add("_softmax", "self, dim, half_to_float", kPlain, softmax);
  t.add("log_softmax.int special_log_softmax", "self, dim, dtype=None", kPlain, log_softmax);
  t.add("_log_softmax", "self, dim, half_to_float", kPlain, log_softmax);
  t.add("_safe_softmax", "self, dim, dtype=None", kPlain, safe_softmax);
}

}  // namespace graphc::fx
