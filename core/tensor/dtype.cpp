#include "core/tensor/dtype.h"

#include <array>

namespace graphc {
namespace {

struct Description {
  std::string_view name;
  int bytes;
};

constexpr std::array<Description, 13> kDescriptions = {{
    {"bool", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
}};

}  // namespace

int byte_width(DType dtype) {
  return kDescriptions[static_cast<size_t>(dtype)].bytes;
}
bool is_float(DType dtype) {
  return dtype >= DType::kF16;
}
bool is_signed_integer(DType dtype) {
  return dtype >= DType::kI8 && dtype <= DType::kI64;
}
bool is_unsigned_integer(DType dtype) {
  return dtype >= DType::kU8 && dtype <= DType::kU64;
}
bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}
bool is_half(DType dtype) {
  return dtype == DType::kF16 || dtype == DType::kBF16;
}

std::string_view to_string(DType dtype) {
  return kDescriptions[static_cast<size_t>(dtype)].name;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t index = 0; index < kDescriptions.size(); ++index) {
    if (kDescriptions[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace graphc
