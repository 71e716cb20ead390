// Linear systems and determinants, by Gauss-Jordan elimination: one column in each turn of a loop.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// All are in widened(the matrices' type).
struct Eliminated {
  Value solution;  // [..., n, k]; not finite where a pivot is 0
  Value pivots;    // [..., n]: the diagonal of U in PA = LU
  Value sign;      // [...]: the determinant of P
};

// Solves matrices[..., n, n] @ solution = sides[..., n, k]. The leading axes broadcast, and `sides`
// may be none. Partial pivoting takes the row with the largest element of each column.
Eliminated eliminate(Builder& b, Value matrices, Value sides, bool chooses_rows = true);

Value determinant(Builder& b, Value matrices);

}  // namespace graphc::ops
