// Composites in which the data decides which element goes where. Indices may have any integer
// type, and negative ones count from the end.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// The same indices for a gather or a scatter, but a negative one is out of range.
Value from_start(Builder& b, Value indices);
// The same values as i64. One outside [0, bound) fails the run as an index would.
Value checked_below(Builder& b, Value values, Size bound);

// torch.gather and torch.scatter. `updates` may be larger than `indices`, or a scalar.
Value gather_elements(Builder& b, Value data, Value indices, int axis);
Value scatter_elements(Builder& b, Value data, Value indices, Value updates, int axis,
                       std::optional<Op> combiner = std::nullopt);
// The last axis of `indices` holds coordinates in the first axes of `data` after the batch axes.
Value gather_nd(Builder& b, Value data, Value indices, int batch_axes = 0);
Value scatter_nd(Builder& b, Value data, Value indices, Value updates,
                 std::optional<Op> combiner = std::nullopt);

// Bool, with a new `axis` of size `depth`. An index outside [-depth, depth) selects nothing.
Value one_hot(Builder& b, Value indices, Size depth, int axis);

struct Sorted {
  Value values;
  Value positions;  // i64
};
// Both are stable.
Sorted sort(Builder& b, Value x, int axis, bool descending);
Sorted top_k(Builder& b, Value x, Size k, int axis, bool largest);

// The row-major i64 positions of the nonzero elements. Their count is read when the model runs.
Value nonzero_positions(Builder& b, Value x);
// The same as coordinates: [count, rank].
Value nonzero(Builder& b, Value x);

struct Unique {
  Value values;
  Value first_positions;  // of each value in x
  Value inverse;          // for each slice of x, its position among the values
  Value counts;
};
// The distinct slices along `axis`: ascending, or else in order of first appearance.
Unique unique(Builder& b, Value x, int axis, bool sorted);

}  // namespace graphc::ops
