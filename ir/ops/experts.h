// Products in which the data chooses a matrix for each row, as in a mixture of experts.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// Row i of x[rows, K] times matrix chosen[i] of matrices[count, K, N]. It is spelled as every row
// times every matrix, and a gather; the kernel computes only what the gather keeps, and multiplies
// neighbouring rows that choose the same matrix together.
Value multiply_chosen(Builder& b, Value x, Value matrices, Value chosen,
                      std::optional<DType> result = std::nullopt);

// Brings together the rows that choose the same matrix, so that each matrix is read once.
class RowGroups {
 public:
  // Without `sorts`, the rows stay as they are.
  RowGroups(Builder& b, Value chosen, bool sorts);

  // Both act on the first axis.
  Value sorted(Value x) const { return order_ ? b_.take(x, order_, 0) : x; }
  Value unsorted(Value x) const;

 private:
  Builder& b_;
  Value order_;
};

// Whether so many rows may choose the same matrix that sorting them pays.
bool is_worth_sorting(Size rows, Size matrices);

}  // namespace graphc::ops
