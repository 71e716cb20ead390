// Linear quantization, and the formats narrower than any DType. Weights in those formats stay u8
// constants, which whichever kernel reads them unpacks.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// Makes a scale or zero point broadcast against `shape`. It is one number, a vector along `axis`,
// or, with a block size, of full rank with one entry for each block of that axis.
Value spread_parameter(Builder& b, Value parameter, const Shape& shape, int axis,
                       int64_t block_size = 0);

// x - zero_point in a wider type. The zero point may be none.
Value centred(Builder& b, Value x, Value zero_point, DType dtype);
// (x - zero_point) * scale, in the scale's type.
Value dequantize(Builder& b, Value x, Value scale, Value zero_point);
// round(steps) + zero_point, kept within `range` (or else the type's own).
Value round_to_levels(Builder& b, Value steps, Value zero_point, DType dtype,
                      std::optional<Range> range = std::nullopt);
// The same, of x / scale.
Value quantize(Builder& b, Value x, Value scale, Value zero_point, DType dtype,
               std::optional<Range> range = std::nullopt);

// The smallest and the largest element, as scalars, widened to hold zero.
std::pair<Value, Value> range_with_zero(Builder& b, Value x);

// The numbers that u8 codes in row-major order stand for.
Value unpack(Builder& b, Value codes, Format format, const Shape& shape);
// Splits each u8 of the last axis into fields of 2 or 4 bits, lowest first, as u8 or i8.
Value unpack_bits(Builder& b, Value packed, int bits, bool is_signed);

// The nearest f32 that the format holds. What is too large saturates, or becomes infinity or NaN.
Value round_to_small_float(Builder& b, Value x, Format format, bool saturate);

}  // namespace graphc::ops
