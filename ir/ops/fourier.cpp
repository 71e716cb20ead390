#include "ir/ops/fourier.h"

#include <numbers>

#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {

// Folding the angle in integers first keeps it small, and
// makes the zeros exact: the phase of a real bin depends on them.
Value cosine_of_quarters(Builder& b, const Shape& shape, const IndexFormula& quarters, Size length,
                         DType dtype) {
  const auto from_zero = [&](const Shape& at) {
    const Size past_half = mod(quarters(at), 4 * length) - 2 * length;
    return max(past_half, -past_half) - length;
  };
  const Value angle = b.div(b.index_tensor(shape, from_zero, dtype), 4 * length);
  return b.unary(Op::kSin, b.mul(angle, 2 * std::numbers::pi));
}

Value fourier_transform(Builder& b, Value x, const FourierTransform& transform) {
  const Size length = transform.length;
  const Size samples = min(x.size(-2), transform.gives_reals() ? transform.half() : length);
  b.require(is_less(0, x.size(-1)) * is_less(x.size(-1), 3), "the last axis must have size 1 or 2");
  const Shape shape = {samples, x.size(-1), transform.outputs(), transform.gives_reals() ? 1 : 2};
  // Each step from the input's part to the output's turns the root by a quarter.
  const auto quarters = [&](const Shape& at) {
    return (transform.inverse ? 4 : -4) * at[0] * at[2] + (at[1] - at[3]) * length;
  };
  Value matrix = cosine_of_quarters(b, shape, quarters, length, widened(x.dtype()));
  if (transform.gives_reals()) {
    // Each bin also stands for its mirror image, unless it is its own.
    const auto copies = [&](const Shape& at) { return 1 + is_less(0, mod(2 * at[0], length)); };
    matrix = b.mul(matrix, b.index_tensor({samples, 1, 1, 1}, copies, matrix.dtype()));
  }
  if (transform.inverse) matrix = b.div(matrix, length);
  const Value rows = flatten(b, widen(b, b.narrow(x, -2, 0, samples)), -2, -1);
  const Value result = b.matmul(rows, b.reshape(matrix, {rows.size(-1), shape[2] * shape[3]}));
  const Shape leading(x.shape().begin(), x.shape().end() - 2);
  return b.cast(b.reshape(result, joined(leading, {shape[2], shape[3]})), x.dtype());
}

}  // namespace graphc::ops
