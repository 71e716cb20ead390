// One number of any element type.
#pragma once

#include <cstdint>
#include <string>

#include "core/tensor/dtype.h"

namespace graphc {

class Scalar {
 public:
  Scalar() = default;

  // These convert as the cast operator does: floats round to nearest; integers wrap; a float
  // becomes an integer by truncating, saturating at 64 bits and then wrapping, with NaN as 0.
  static Scalar from_double(DType dtype, double value);
  static Scalar from_int(DType dtype, int64_t value);
  static Scalar from_bytes(DType dtype, const void* bytes);
  static Scalar lowest(DType dtype);   // minus infinity for floats
  static Scalar highest(DType dtype);  // infinity for floats

  Scalar cast(DType dtype) const;

  DType dtype() const { return dtype_; }
  uint64_t bits() const { return bits_; }  // the stored bytes, zero-extended
  double as_double() const;
  int64_t as_int() const;
  void store(void* bytes) const;

  // The shortest text that reads back exactly: "0.5", "-inf", "nan", "3", "true".
  std::string to_string() const;

  // Bit for bit, so 0.0 and -0.0 differ and a NaN equals itself.
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(DType dtype, uint64_t bits) : dtype_(dtype), bits_(bits) {}

  DType dtype_ = DType::kF32;
  uint64_t bits_ = 0;
};

}  // namespace graphc
