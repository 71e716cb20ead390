// Element types. Narrower stored formats (int4, fp8) are u8 tensors that the graph unpacks.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace graphc {

enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
};

int byte_width(DType dtype);
bool is_float(DType dtype);
bool is_signed_integer(DType dtype);
bool is_unsigned_integer(DType dtype);
bool is_integer(DType dtype);  // bool is not one
bool is_half(DType dtype);     // f16 or bf16

// "bool", "i64", "bf16" and so on.
std::string_view to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace graphc
