#include "ir/ops/detection.h"

#include "core/support/error.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {

Value roi_align(Builder& b, Value x, Value regions, Value images, const RoiAlign& options) {
  expect_rank(x, 4, "the input");
  expect_rank(regions, 2, "the regions");
  if (!is_float(x.dtype())) throw InputError("it takes floats, not {}", to_string(x.dtype()));
  b.require(is_less(0, min(options.bins[0], options.bins[1])),
            "the output's sizes must be positive");
  const Size count = regions.size(0);
  const DType real = widened(x.dtype());
  const Value corners = flip(b, b.reshape(b.cast(regions, real), {count, 2, 2}), {2});
  const auto corner = [&](int which) {
    return b.sub(b.mul(pick(b, corners, 1, which), options.scale), options.half_pixel ? 0.5 : 0.0);
  };
  const Value start = corner(0);
  Value extent = b.sub(corner(1), start);
  if (!options.half_pixel) extent = b.max(extent, 1);
  const auto bins = [&](const Shape& at) {
    return select(at[0], options.bins[1], options.bins[0]);
  };
  const Value bin = b.div(extent, b.index_tensor({2}, bins, real));
  const Value pooled =
      b.pool_regions(b.move_axis(x, 1, 3), b.concat({start, bin}, 1),
                     b.cast(b.reshape(images, {count}), DType::kI64), options.pool, options.bins);
  return b.move_axis(pooled, 3, 1);
}

Value non_max_suppression(Builder& b, Value boxes, Value scores, Value candidates,
                          Value most_overlap, Size limit) {
  const auto floats = [&](Value x) { return b.cast(x, DType::kF32); };
  b.require(is_less_equal(scores.size(2), INT32_MAX), "there are too many boxes");
  // Exporters write the largest integer for no limit.
  limit = min(max(limit, 0), INT32_MAX);
  const Value kept = b.suppress(floats(boxes), floats(scores), candidates, floats(most_overlap),
                                min(limit, scores.size(2)));
  const Value found = b.unsqueeze(nonzero_positions(b, b.less_equal(0, kept)), 1);
  // Nothing is divided if a size is 0.
  const Value row = b.div(found, max(kept.size(2), 1));
  const Size classes = max(kept.size(1), 1);
  return b.concat({b.div(row, classes), b.binary(Op::kRem, row, classes),
                   b.take(flatten(b, kept, 0, -1), found, 0)},
                  1);
}

}  // namespace graphc::ops
