// How a matmul's operand is stored: levels, scales and zero points, each in a format and a layout.
// ir/attributes.h defines the two operators that say so, `unpack` and `dequantize`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace graphc {

// The fields of a float of 8 bits or fewer.
struct FloatFields {
  enum class Specials : uint8_t {
    kNone,
    kTopIsNan,  // the largest magnitude
    kMinusZeroIsNan,
    kAsInIeee,
  };

  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  float largest = 0;
  Specials specials = Specials::kNone;
};

struct FormatInfo {
  std::string_view name;
  int bits = 8;
  DType codes = DType::kU8;   // the element type of a tensor that stores it
  DType levels = DType::kU8;  // the narrowest one that the IR has for its values
  std::optional<FloatFields> small_float;
};

const FormatInfo& info(Format format);
inline int bits_of(Format format) {
  return info(format).bits;
}
inline std::string_view to_string(Format format) {
  return info(format).name;
}
std::optional<Format> parse_format(std::string_view name);
// The format whose codes are the type's own elements.
std::optional<Format> format_of(DType dtype);
float small_float_value(int code, Format format);

inline Digit depth_digit(int64_t unit) {
  return {Digit::kDepth, unit};
}
inline Digit column_digit(int64_t unit) {
  return {Digit::kColumns, unit};
}
// Such as "[n16, k4, n1, k1]".
std::string to_string(const Layout& layout);
// Each axis needs a digit of unit 1, and distinct units that each divide the next larger one.
bool is_valid(const Layout& layout);
Shape padded_shape(Shape shape, const Layout& layout);
// What one coordinate of a matrix adds to an element's position.
Size offset_along(Digit::Axis axis, Size coordinate, const Layout& layout, const Shape& shape);
// Where the element at these coordinates is stored, counted in elements.
Size position_in(const Layout& layout, const Shape& shape, std::span<const Size> at);

// Whether the node is an `unpack` that makes each element from the code at the same position.
bool unpacks_in_place(const Node& node);

struct StoredMatrix {
  Value data;
  Format format = Format::kU8;
  Layout layout;
};

struct OperandEncoding {
  StoredMatrix levels;
  // The rest is as attr::Dequantize says, if there are scales.
  std::optional<StoredMatrix> scales;
  std::optional<StoredMatrix> zeros;
  int64_t block = 0;
  int zero = 0;
  bool allows_int8 = false;
};

// Of an `unpack` that has a layout, or a `dequantize` of such.
std::optional<OperandEncoding> encoding_of(Value operand);

}  // namespace graphc
