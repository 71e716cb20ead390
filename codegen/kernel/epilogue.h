// What a product's kernel does with its sums. The comments name the index variables that the
// template gives.
#pragma once

#include "codegen/kernel/lowering.h"

namespace graphc::kernel {

// The sizes of a product of [batch, rows, depth] and [batch, depth, columns].
struct ProductSizes {
  Size batch;
  Size rows;
  Size columns;
  Size depth;
};

// The same, where `heads` of the product's batches share a right operand and count as one. Its rows
// take turns among them, so that a tile holds neighbouring rows of each.
struct SharedSizes : ProductSizes {
  SharedSizes(ProductSizes sizes = {}, int64_t heads = 1) : ProductSizes(sizes), heads(heads) {
    batch = floor_div(batch, heads);
    rows *= heads;
  }

  // Among all the rows of the product.
  Size row(Size in_batch, Size m) const {
    return (in_batch * heads + mod(m, heads)) * floor_div(rows, heads) + floor_div(m, heads);
  }

  int64_t heads;
};

// What follows a product. It reads `product`, at `batch`, `m` and `n`.
struct EpilogueForm {
  Program program;
  Block block;
  int products = 1;  // taken at once: the lanes, times the gates that each result comes from
  int step = 1;      // `vector` counts this many along `n`
  DType sums = DType::kF32;  // or i32
  // One that treats ranges of the columns apart has no code but theirs. In a range, `vector` counts
  // from the first column.
  int64_t first_column = 0;
  int64_t end_column = 0;
  std::vector<EpilogueForm> ranges;
};

// Stores all of the body's results.
EpilogueForm lower_epilogue(const Function& body, const SharedSizes& sizes, Vectors widest);
EpilogueForm lower_swept_epilogue(const Function& body, const ProductSizes& sizes, Vectors widest);

}  // namespace graphc::kernel
