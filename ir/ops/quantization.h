// Linear quantization, and the formats narrower than any DType. Weights in those formats stay u8
// constants, and these functions expand them inside whichever kernel reads them.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// Makes a scale or zero point broadcast against `shape`. It is one number, a vector along `axis`,
// or, with a block size, of full rank with one entry for each block of that axis.
Value spread_parameter(Builder& b, Value parameter, const Shape& shape, int axis,
                       int64_t block_size = 0);

// (x - zero_point) * scale, in the scale's type. The zero point may be none.
Value dequantize(Builder& b, Value x, Value scale, Value zero_point);
// round(x / scale) + zero_point, kept within `range` (or else the type's own).
Value quantize(Builder& b, Value x, Value scale, Value zero_point, DType dtype,
               std::optional<Range> range = std::nullopt);

// Splits each u8 of the last axis into fields of 2 or 4 bits, lowest first, as u8 or i8.
Value unpack_bits(Builder& b, Value packed, int bits, bool is_signed);

enum class SmallFloat : uint8_t { kE4M3FN, kE4M3FNUZ, kE5M2, kE5M2FNUZ, kE8M0, kE2M1 };
// u8 bit patterns as f32.
Value decode_small_float(Builder& b, Value codes, SmallFloat format);
// The nearest f32 that the format holds. What is too large saturates, or becomes infinity or NaN.
Value round_to_small_float(Builder& b, Value x, SmallFloat format, bool saturate);

}  // namespace graphc::ops
