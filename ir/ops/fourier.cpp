#include "ir/ops/fourier.h"

#include <numbers>

#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {

// Folding the angle in integers first keeps it small, and makes the zeros exact.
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
  Value rows = widen(b, b.narrow(x, -2, 0, samples));
  if (!x.size(-1).is_constant()) {
    const Value zeros = b.fill(rows.dtype(), 0, rows.shape());
    rows = b.narrow(b.concat({rows, zeros}, -1), -1, 0, 2);
  }
  if (transform.gives_reals()) {
    // Each bin also stands for its mirror image, unless it is its own.
    const auto copies = [&](const Shape& at) { return 1 + is_less(0, mod(2 * at[0], length)); };
    rows = b.mul(rows, b.index_tensor({samples, 1}, copies, rows.dtype()));
  }
  const int parts = transform.gives_reals() ? 1 : 2;
  const Value sums = b.fourier(rows, {length, transform.inverse}, transform.outputs(), parts);
  return b.cast(transform.inverse ? b.div(sums, length) : sums, x.dtype());
}

Value short_time_transform(Builder& b, Value x, Value window, Size step,
                           const FourierTransform& transform) {
  const Size length = transform.length;
  b.require(is_less(0, min(length, step)), "a frame's length and the step must be positive");
  b.require(is_less_equal(length, x.size(1)), "the signal must be at least one frame long");
  const Shape shape = {x.size(0), floor_div(x.size(1) - length, step) + 1, length, x.size(2)};
  Value frames = b.view(x, shape, [&](const Shape& at) {
    return Shape{at[0], at[1] * step + at[2], at[3]};
  });
  if (window) frames = b.mul(frames, b.reshape(window, {length, 1}));
  return fourier_transform(b, frames, transform);
}

// Each sample sums the frames that cover it. A scatter would add them in no fixed order.
Value overlap_add(Builder& b, Value frames, Size step) {
  const Size count = frames.size(-2);
  const Size length = frames.size(-1);
  b.require(is_less(0, min(length, step)), "a frame's length and the step must be positive");
  const Size layers = ceil_div(length, step);
  const Shape batch(frames.shape().begin(), frames.shape().end() - 2);
  const Value rows = b.reshape(frames, {product(batch), count, length});
  const Value padded = b.pad(rows, {0, layers - 1, 0}, {0, layers - 1, layers * step - length},
                             Scalar::from_int(frames.dtype(), 0));
  const Value terms =
      b.view(padded, {product(batch), count + layers - 1, step, layers}, [&](const Shape& at) {
        return Shape{at[0], at[1] + layers - 1 - at[3], at[3] * step + at[2]};
      });
  const Value sums = flatten(b, b.reduce(Op::kAdd, terms, {3}), 1, 2);
  const Size samples = (count - 1) * step + length;
  return b.reshape(b.narrow(sums, 1, 0, samples), joined(batch, {samples}));
}

}  // namespace graphc::ops
