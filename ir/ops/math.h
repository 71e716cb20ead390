// Elementwise composites, shared by the importers. A formula of several steps on a 16-bit float is
// computed in f32 and rounded once.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// f32 for a 16-bit float; any other type stays.
DType widened(DType dtype);
Value widen(Builder& b, Value x);

// The sum of one or more tensors.
Value add_all(Builder& b, const std::vector<Value>& terms);
// x * factor, which builds nothing for a factor of 1.
Value scaled(Builder& b, Value x, double factor);
Value square(Builder& b, Value x);
Value reciprocal(Builder& b, Value x);
Value sign(Builder& b, Value x);  // NaN stays NaN
Value is_nan(Builder& b, Value x);
Value is_inf(Builder& b, Value x);
Value is_finite(Builder& b, Value x);
// Either bound may be none. `high` wins if the two cross.
Value clip(Builder& b, Value x, const std::optional<Operand>& low,
           const std::optional<Operand>& high);

// As in Python: the quotient is floored, and the remainder has the divisor's sign.
Value floor_divide(Builder& b, Value x, Value divisor);
Value python_mod(Builder& b, Value x, Value divisor);
// The result has the base's type, whatever the exponent's. Small constant powers are multiplied
// out.
Value power(Builder& b, Value base, Value exponent);
Value power(Builder& b, Value base, double exponent);

Value relu(Builder& b, Value x);
Value leaky_relu(Builder& b, Value x, const Operand& slope);  // PReLU too
// scale * (x > 0 ? x : alpha * (exp(x * input_scale) - 1)), which covers SELU and CELU.
Value elu(Builder& b, Value x, double alpha, double scale = 1, double input_scale = 1);
Value gelu(Builder& b, Value x, bool tanh_approximation);
Value silu(Builder& b, Value x, double alpha = 1);  // x * sigmoid(alpha * x)
Value hard_sigmoid(Builder& b, Value x, double alpha = 1.0 / 6, double beta = 0.5);
Value hard_swish(Builder& b, Value x);
// log(1 + exp(beta * x)) / beta, without overflow; x itself where beta * x passes `threshold`.
Value softplus(Builder& b, Value x, double beta = 1, std::optional<double> threshold = {});
Value softsign(Builder& b, Value x);
Value mish(Builder& b, Value x);
Value log_sigmoid(Builder& b, Value x);

}  // namespace graphc::ops
