#include "ir/ops/linear.h"

#include "ir/ops/math.h"

namespace graphc::ops {

Value transpose_matrices(Builder& b, Value x) {
  return b.move_axis(x, -1, -2);
}

Value linear(Builder& b, Value x, Value weight, Value bias) {
  return gemm(b, x, weight.rank() == 1 ? weight : transpose_matrices(b, weight), bias);
}

Value gemm(Builder& b, Value left, Value right, Value addend, double alpha, double beta) {
  // An unscaled 16-bit product may overflow where the scaled one does not.
  const DType dtype = alpha == 1 ? left.dtype() : widened(left.dtype());
  Value result = scaled(b, b.matmul(left, right, dtype), alpha);
  if (addend && beta != 0) {
    const Value term = scaled(b, b.cast(addend, dtype), beta);
    result = b.add(result, b.broadcast_to(term, result.shape()));
  }
  return b.cast(result, left.dtype());
}

}  // namespace graphc::ops
