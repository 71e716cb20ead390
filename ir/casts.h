#pragma once

#include "core/tensor/dtype.h"

namespace graphc {

inline bool is_byte(DType dtype) {
  return dtype == DType::kI8 || dtype == DType::kU8;
}

// Whether `to` holds every value of `from`.
inline bool is_lossless_cast(DType from, DType to) {
  if (from == to || from == DType::kBool) return true;
  if (byte_width(to) <= byte_width(from)) return false;
  if (is_float(from)) return is_float(to);
  return is_unsigned_integer(from) || !is_unsigned_integer(to);
}

}  // namespace graphc
