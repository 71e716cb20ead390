// Operators that work on each element alone: arithmetic, logic, activations and casts.
#include <algorithm>
#include <cctype>
#include <string>

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Activation = Value (*)(Builder&, Value, double alpha, double beta);

template <Op kOp>
Value unary(Builder& b, const Call& n) {
  return b.unary(kOp, n.input(0));
}

template <Value (*kFunction)(Builder&, Value)>
Value composite(Builder& b, const Call& n) {
  return kFunction(b, n.input(0));
}

// Lines the axes of `y` up with those of `x` from `axis` on.
Value aligned(Builder& b, Value y, Value x, int axis) {
  return b.reshape(y, ops::joined(y.shape(), Shape(std::max(x.rank() - axis - y.rank(), 0), 1)));
}

// Before opset 7, an attribute says where the second operand broadcasts.
Value second_operand(Builder& b, const Call& n) {
  if (n.opset() >= 7) return n.input(1);
  if (!n.flag("broadcast") || !n.has("axis")) {
    n.ignore({"axis"});
    return n.input(1);
  }
  return aligned(b, n.input(1), n.input(0), n.axis("axis", 0, n.input(0).rank()));
}

template <Op kOp>
Value binary(Builder& b, const Call& n) {
  return b.binary(kOp, n.input(0), second_operand(b, n));
}

template <Op kOp>
Value swapped(Builder& b, const Call& n) {
  return b.binary(kOp, second_operand(b, n), n.input(0));
}

template <Op kOp>
Value variadic(Builder& b, const Call& n) {
  Value result = n.input(0);
  for (size_t i = 1; i < n.input_count(); ++i) result = b.binary(kOp, result, n.input(i));
  return result;
}

Value widened_sum(Builder& b, const Call& n) {
  std::vector<Value> terms = n.inputs();
  for (Value& term : terms) term = ops::widen(b, term);
  return ops::add_all(b, terms);
}

Value sum(Builder& b, const Call& n) {
  if (n.input_count() <= 2) return variadic<Op::kAdd>(b, n);
  return b.cast(widened_sum(b, n), n.input(0).dtype());
}

Value mean(Builder& b, const Call& n) {
  return b.cast(b.div(widened_sum(b, n), static_cast<int64_t>(n.input_count())),
                n.input(0).dtype());
}

Value power(Builder& b, const Call& n) {
  return ops::power(b, n.input(0), second_operand(b, n));
}

Value modulo(Builder& b, const Call& n) {
  if (n.flag("fmod")) return b.binary(Op::kRem, n.input(0), n.input(1));
  return ops::python_mod(b, n.input(0), n.input(1));
}

Value bit_shift(Builder& b, const Call& n) {
  const Op op = n.choice<Op>("direction", {{"LEFT", Op::kShiftLeft}, {"RIGHT", Op::kShiftRight}});
  return b.binary(op, n.input(0), n.input(1));
}

Value clip(Builder& b, const Call& n) {
  const auto bound = [&](std::string_view name, size_t input) -> std::optional<Operand> {
    if (n.optional(input)) return b.reshape(n.input(input), {});
    if (n.has(name)) return n.real(name);
    return std::nullopt;
  };
  const std::optional<Operand> low = bound("min", 1);
  return ops::clip(b, n.input(0), low, bound("max", 2));
}

Value is_inf(Builder& b, const Call& n) {
  const Value x = n.input(0);
  Value result = ops::is_inf(b, x);
  if (!n.flag("detect_negative", true)) result = b.binary(Op::kAnd, result, b.less(0, x));
  if (!n.flag("detect_positive", true)) result = b.binary(Op::kAnd, result, b.less(x, 0));
  return result;
}

// Operators on floats that ONNX also defines for integers.
Value in_floats(Builder& b, Value x) {
  return is_float(x.dtype()) ? ops::widen(b, x) : b.cast(x, DType::kF64);
}

Value erf(Builder& b, const Call& n) {
  const Value x = n.input(0);
  return b.cast(b.unary(Op::kErf, is_float(x.dtype()) ? x : in_floats(b, x)), x.dtype());
}

Value shrink(Builder& b, const Call& n) {
  const Value x = in_floats(b, n.input(0));
  const double bias = n.real("bias", 0);
  const double limit = n.real("lambd", 0.5);
  const Value above = b.select(b.less(limit, x), b.sub(x, bias), 0);
  return b.cast(b.select(b.less(x, -limit), b.add(x, bias), above), n.input(0).dtype());
}

Value prelu(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const bool by_channel = n.opset() < 7 && n.input(1).rank() == 1;
  return ops::leaky_relu(b, x, by_channel ? aligned(b, n.input(1), x, 1) : n.input(1));
}

Value gelu(Builder& b, const Call& n) {
  return ops::gelu(b, n.input(0), n.choice<bool>("approximate", {{"none", false}, {"tanh", true}}));
}

Value swish(Builder& b, const Call& n) {
  return ops::silu(b, n.input(0), n.real("alpha", 1));
}

template <Value (*kGate)(Builder&, const Call&)>
Value gated(Builder& b, const Call& n) {
  return b.mul(kGate(b, n), n.input(1));
}

Value celu(Builder& b, const Call& n) {
  const double alpha = n.real("alpha", 1);
  return ops::elu(b, n.input(0), alpha, 1, 1 / alpha);
}

Value selu(Builder& b, const Call& n) {
  return ops::elu(b, n.input(0), n.real("alpha", 1.6732632423543772),
                  n.real("gamma", 1.0507009873554805));
}

struct NamedActivation {
  std::string_view name;  // in lower case
  Activation apply;
  std::optional<double> alpha;  // the default, if it takes one
  std::optional<double> beta;
};

template <Op kOp>
Value plain(Builder& b, Value x, double, double) {
  return b.unary(kOp, x);
}

template <Value (*kFunction)(Builder&, Value)>
Value plain(Builder& b, Value x, double, double) {
  return kFunction(b, x);
}

constexpr NamedActivation kActivations[] = {
    {"relu", plain<ops::relu>},
    {"tanh", plain<Op::kTanh>},
    {"sigmoid", plain<Op::kSigmoid>},
    {"softsign", plain<ops::softsign>},
    {"softplus", [](Builder& b, Value x, double, double) { return ops::softplus(b, x); }},
    {"elu", [](Builder& b, Value x, double alpha, double) { return ops::elu(b, x, alpha); }, 1},
    {"hardsigmoid", ops::hard_sigmoid, 0.2, 0.5},
    {"leakyrelu",
     [](Builder& b, Value x, double alpha, double) { return ops::leaky_relu(b, x, alpha); }, 0.01},
    {"thresholdedrelu",
     [](Builder& b, Value x, double alpha, double) { return b.select(b.less(alpha, x), x, 0); }, 1},
    {"affine",
     [](Builder& b, Value x, double alpha, double beta) { return b.add(b.mul(x, alpha), beta); }, 1,
     0},
    {"scaledtanh",
     [](Builder& b, Value x, double alpha, double beta) {
       return b.mul(b.unary(Op::kTanh, b.mul(x, beta)), alpha);
     },
     1, 1},
    {"clip",
     [](Builder& b, Value x, double low, double high) { return ops::clip(b, x, low, high); }, 0, 6},
};

const NamedActivation& find_activation(std::string_view name) {
  const auto same_letter = [](char given, char lower) {
    return std::tolower(static_cast<unsigned char>(given)) == lower;
  };
  for (const NamedActivation& entry : kActivations) {
    if (std::equal(name.begin(), name.end(), entry.name.begin(), entry.name.end(), same_letter)) {
      return entry;
    }
  }
  throw InputError("the activation '{}' is not supported", name);
}

// An operator that is the activation of its own name.
Value activation(Builder& b, const Call& n) {
  const NamedActivation& entry = find_activation(n.node().op);
  return entry.apply(b, n.input(0), entry.alpha ? n.real("alpha", entry.alpha) : 0,
                     entry.beta ? n.real("beta", entry.beta) : 0);
}

Items cast_to(Builder& b, const Call& n, const ElementType& type) {
  n.ignore({"round_mode"});  // it applies to float8e8m0 alone, which is refused
  return {{convert(b, n.input(0), type, n.flag("saturate", true)), type}};
}

Items cast(Builder& b, const Call& n) {
  return cast_to(b, n, element_type(n.integer("to")));
}

Items cast_like(Builder& b, const Call& n) {
  return cast_to(b, n, n.input_type(1));
}

Value bit_cast(Builder& b, const Call& n) {
  const ElementType& type = element_type(n.integer("to"));
  if (type.is_narrow() || n.input_type(0).is_narrow()) {
    throw InputError("types narrower than a byte, and fp8, cannot be reinterpreted");
  }
  const Value x = n.input(0);
  const bool boolean = x.dtype() == DType::kBool || type.dtype == DType::kBool;
  if (boolean && byte_width(x.dtype()) == byte_width(type.dtype)) return b.cast(x, type.dtype);
  return b.bitcast(x, type.dtype);
}

Value where(Builder& b, const Call& n) {
  return b.select(n.input(0), n.input(1), n.input(2));
}

constexpr Operator kElementwiseOperators[] = {
    {"Abs", 1, unary<Op::kAbs>},
    {"Acos", 7, unary<Op::kAcos>},
    {"Acosh", 9, unary<Op::kAcosh>},
    {"Add", 1, binary<Op::kAdd>},
    {"And", 1, binary<Op::kAnd>},
    {"Asin", 7, unary<Op::kAsin>},
    {"Asinh", 9, unary<Op::kAsinh>},
    {"Atan", 7, unary<Op::kAtan>},
    {"Atanh", 9, unary<Op::kAtanh>},
    {"BitCast", 26, bit_cast, "not to or from a narrow type"},
    {"BitShift", 11, bit_shift},
    {"BitwiseAnd", 18, binary<Op::kAnd>},
    {"BitwiseNot", 18, unary<Op::kNot>},
    {"BitwiseOr", 18, binary<Op::kOr>},
    {"BitwiseXor", 18, binary<Op::kXor>},
    {"Cast", 6, cast, "not to float8e8m0"},
    {"CastLike", 15, cast_like},
    {"Ceil", 1, unary<Op::kCeil>},
    {"Celu", 12, celu},
    {"Clip", 1, clip},
    {"Cos", 7, unary<Op::kCos>},
    {"Cosh", 9, unary<Op::kCosh>},
    {"Div", 1, binary<Op::kDiv>},
    {"Elu", 1, activation},
    {"Equal", 1, binary<Op::kEqual>},
    {"Erf", 9, erf},
    {"Exp", 1, unary<Op::kExp>},
    {"Expm1", 29, unary<Op::kExpm1>},
    {"Floor", 1, unary<Op::kFloor>},
    {"GeGLU", 29, gated<gelu>},
    {"Gelu", 20, gelu},
    {"Greater", 1, swapped<Op::kLess>},
    {"GreaterOrEqual", 12, swapped<Op::kLessEqual>},
    {"HardSigmoid", 1, activation},
    {"HardSwish", 14, composite<ops::hard_swish>},
    {"IsInf", 10, is_inf},
    {"IsNaN", 9, composite<ops::is_nan>},
    {"LeakyRelu", 1, activation},
    {"Less", 1, binary<Op::kLess>},
    {"LessOrEqual", 12, binary<Op::kLessEqual>},
    {"Log", 1, unary<Op::kLog>},
    {"Log1p", 29, unary<Op::kLog1p>},
    {"Max", 1, variadic<Op::kMax>},
    {"Mean", 1, mean},
    {"Min", 1, variadic<Op::kMin>},
    {"Mish", 18, composite<ops::mish>},
    {"Mod", 10, modulo},
    {"Mul", 1, binary<Op::kMul>},
    {"Neg", 1, unary<Op::kNeg>},
    {"Not", 1, unary<Op::kNot>},
    {"Or", 1, binary<Op::kOr>},
    {"PRelu", 1, prelu},
    {"Pow", 1, power},
    {"Reciprocal", 1, composite<ops::reciprocal>},
    {"Relu", 1, composite<ops::relu>},
    {"Round", 11, unary<Op::kRound>},
    {"Selu", 1, selu},
    {"Shrink", 9, shrink},
    {"Sigmoid", 1, unary<Op::kSigmoid>},
    {"Sign", 9, composite<ops::sign>},
    {"Sin", 7, unary<Op::kSin>},
    {"Sinh", 9, unary<Op::kSinh>},
    {"Softplus", 1, activation},
    {"Softsign", 1, composite<ops::softsign>},
    {"Sqrt", 1, unary<Op::kSqrt>},
    {"Sub", 1, binary<Op::kSub>},
    {"Sum", 1, sum},
    {"SwiGLU", 28, gated<swish>},
    {"Swish", 24, swish},
    {"Tan", 7, unary<Op::kTan>},
    {"Tanh", 1, unary<Op::kTanh>},
    {"ThresholdedRelu", 1, activation},
    {"Where", 9, where},
    {"Xor", 1, binary<Op::kXor>},
};

}  // namespace

std::function<Value(Value)> named_activation(Builder& b, std::string_view name,
                                             std::span<const double>& alphas,
                                             std::span<const double>& betas) {
  const NamedActivation& entry = find_activation(name);
  const auto take = [](std::span<const double>& list, std::optional<double> fallback) {
    if (!fallback || list.empty()) return fallback.value_or(0);
    const double value = list.front();
    list = list.subspan(1);
    return value;
  };
  const double alpha = take(alphas, entry.alpha);
  const double beta = take(betas, entry.beta);
  return [&b, &entry, alpha, beta](Value x) { return entry.apply(b, x, alpha, beta); };
}

Operators elementwise_operators() {
  return kElementwiseOperators;
}

}  // namespace graphc::onnx
