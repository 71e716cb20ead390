#include "core/tensor/scalar.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/support/error.h"
#include "core/tensor/half.h"

namespace graphc {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t width_mask(DType dtype) {
  return ~uint64_t{0} >> (64 - 8 * byte_width(dtype));
}

int64_t saturating_int(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

}  // namespace

Scalar Scalar::from_double(DType dtype, double value) {
  const auto single = static_cast<float>(value);
  switch (dtype) {
    case DType::kBool: return {dtype, value != 0.0};
    case DType::kF16: return {dtype, float_to_half(single)};
    case DType::kBF16: return {dtype, float_to_bfloat(single)};
    case DType::kF32: return {dtype, std::bit_cast<uint32_t>(single)};
    case DType::kF64: return {dtype, std::bit_cast<uint64_t>(value)};
    default: break;
  }
  if (dtype == DType::kU64 && value >= 0x1p63) {
    return value >= 0x1p64 ? highest(dtype) : Scalar(dtype, static_cast<uint64_t>(value));
  }
  return from_int(dtype, saturating_int(value));
}

Scalar Scalar::from_int(DType dtype, int64_t value) {
  if (dtype == DType::kBool) return {dtype, value != 0};
  if (dtype == DType::kF32) return from_double(dtype, static_cast<float>(value));
  if (is_float(dtype)) return from_double(dtype, static_cast<double>(value));
  return {dtype, static_cast<uint64_t>(value) & width_mask(dtype)};
}

Scalar Scalar::from_bytes(DType dtype, const void* bytes) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, byte_width(dtype));
  return {dtype, dtype == DType::kBool ? bits != 0 : bits};
}

Scalar Scalar::lowest(DType dtype) {
  if (is_float(dtype)) return from_double(dtype, -kInfinity);
  return {dtype, is_signed_integer(dtype) ? width_mask(dtype) / 2 + 1 : 0};
}

Scalar Scalar::highest(DType dtype) {
  if (is_float(dtype)) return from_double(dtype, kInfinity);
  if (dtype == DType::kBool) return {dtype, 1};
  return {dtype, is_signed_integer(dtype) ? width_mask(dtype) / 2 : width_mask(dtype)};
}

Scalar Scalar::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (is_float(dtype_) || (dtype_ == DType::kU64 && is_float(dtype))) {
    return from_double(dtype, as_double());
  }
  return from_int(dtype, as_int());
}

double Scalar::as_double() const {
  switch (dtype_) {
    case DType::kF16: return half_to_float(bits_);
    case DType::kBF16: return bfloat_to_float(bits_);
    case DType::kF32: return std::bit_cast<float>(static_cast<uint32_t>(bits_));
    case DType::kF64: return std::bit_cast<double>(bits_);
    case DType::kU64: return static_cast<double>(bits_);
    default: return static_cast<double>(as_int());
  }
}

int64_t Scalar::as_int() const {
  if (is_float(dtype_)) return saturating_int(as_double());
  if (!is_signed_integer(dtype_)) return static_cast<int64_t>(bits_);
  const int unused = 64 - 8 * byte_width(dtype_);
  return static_cast<int64_t>(bits_ << unused) >> unused;
}

void Scalar::store(void* bytes) const {
  std::memcpy(bytes, &bits_, byte_width(dtype_));
}

std::string Scalar::to_string() const {
  if (dtype_ == DType::kBool) return bits_ != 0 ? "true" : "false";
  if (is_unsigned_integer(dtype_)) return std::to_string(bits_);
  if (!is_float(dtype_)) return std::to_string(as_int());
  if (std::isnan(as_double())) return "nan";
  if (dtype_ == DType::kF64) return fmt::format("{}", as_double());
  return fmt::format("{}", static_cast<float>(as_double()));
}

}  // namespace graphc
