// The exact product of two operands that have zero points, from the product of their levels:
//
//   sum (a - za)(w - zw)  =  sum a w  -  zw * sum a  -  za * sum (w - zw)
//
// A weight's zero points are subtracted when compiling wherever the result fits in i8, which leaves
// no second term, and the last sum is a table. A convolution pads the levels with plain zeros, and
// its table has a row for each way in which a window can overhang the image.
#pragma once

#include "ir/builder/builder.h"

namespace graphc {

struct Levels {
  Value levels;  // i8 or u8
  Value zero;    // i32, of the same rank with a size of 1 along the summed axes; or none
  bool is_weight = false;
};

// `product` is a matmul or a convolution. The result is i32; or, if the product's is a float, it
// may be an f32 that holds the same integers.
Value centred_product(Builder& builder, const Node& product, Levels left, Levels right);

// Makes a parameter of the product's right operand broadcast against the result.
Value along_columns(Builder& builder, const Node& product, Value parameter);

// i8 levels as u8 ones that are 128 higher, or the reverse.
Value with_other_sign(Builder& builder, Value levels);

}  // namespace graphc
