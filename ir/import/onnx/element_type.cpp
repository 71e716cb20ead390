#include "ir/import/onnx/element_type.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc::onnx {
namespace {

constexpr ElementType kTypes[] = {
    {1, "float", DType::kF32, 32},
    {2, "uint8", DType::kU8, 8},
    {3, "int8", DType::kI8, 8},
    {4, "uint16", DType::kU16, 16},
    {5, "int16", DType::kI16, 16},
    {6, "int32", DType::kI32, 32},
    {7, "int64", DType::kI64, 64},
    {9, "bool", DType::kBool, 8},
    {10, "float16", DType::kF16, 16},
    {11, "double", DType::kF64, 64},
    {12, "uint32", DType::kU32, 32},
    {13, "uint64", DType::kU64, 64},
    {16, "bfloat16", DType::kBF16, 16},
    {17, "float8e4m3fn", DType::kF32, 8, Format::kE4M3FN},
    {18, "float8e4m3fnuz", DType::kF32, 8, Format::kE4M3FNUZ},
    {19, "float8e5m2", DType::kF32, 8, Format::kE5M2},
    {20, "float8e5m2fnuz", DType::kF32, 8, Format::kE5M2FNUZ},
    {21, "uint4", DType::kU8, 4, Format::kU4},
    {22, "int4", DType::kI8, 4, Format::kI4},
    {23, "float4e2m1", DType::kF32, 4, Format::kE2M1},
    {24, "float8e8m0", DType::kF32, 8, Format::kE8M0},
    {25, "uint2", DType::kU8, 2, Format::kU2},
    {26, "int2", DType::kI8, 2, Format::kI2},
};

}  // namespace

Range ElementType::range() const {
  const int64_t values = int64_t{1} << std::min(bits, 62);
  return is_signed_integer(dtype) ? Range{-values / 2, values / 2 - 1} : Range{0, values - 1};
}

const ElementType* find_element_type(int64_t code) {
  for (const ElementType& type : kTypes) {
    if (type.code == code) return &type;
  }
  return nullptr;
}

const ElementType& element_type(int64_t code) {
  if (const ElementType* type = find_element_type(code)) return *type;
  if (code == 8) throw InputError("strings are not supported; encode them outside the model");
  if (code == 14 || code == 15) {
    throw InputError("complex numbers are not supported; give them a last axis of 2 instead");
  }
  throw InputError("element type {} is not supported", code);
}

const ElementType& element_type(DType dtype) {
  return *std::find_if(std::begin(kTypes), std::end(kTypes),
                       [&](const ElementType& type) { return type.dtype == dtype; });
}

Value convert(Builder& b, Value x, const ElementType& type, bool saturate) {
  if (type.is_small_float()) return ops::round_to_small_float(b, x, *type.format, saturate);
  x = b.cast(x, type.dtype);
  if (type.bits >= 8) return x;
  return b.binary(Op::kShiftRight, b.binary(Op::kShiftLeft, x, 8 - type.bits), 8 - type.bits);
}

}  // namespace graphc::onnx
