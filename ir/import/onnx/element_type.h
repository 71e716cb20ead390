// ONNX's element types. Those narrower than any DType are held in a wider one inside the graph.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/tensor/dtype.h"
#include "ir/builder/builder.h"
#include "ir/ops/quantization.h"

namespace graphc::onnx {

struct ElementType {
  int code = 0;  // of TensorProto.DataType
  const char* name = "";
  DType dtype = DType::kF32;     // what holds an element inside the graph
  int bits = 0;                  // of an element in the file
  std::optional<Format> format;  // if no DType is like it

  bool is_narrow() const { return format.has_value(); }
  bool is_small_float() const { return format && is_float(dtype); }
  // Of an integer type.
  Range range() const;
};

// Null for strings, complex numbers and codes that graphc does not know.
const ElementType* find_element_type(int64_t code);
// The same, but throws InputError.
const ElementType& element_type(int64_t code);
const ElementType& element_type(DType dtype);

// Rounds x to the values of `type`.
Value convert(Builder& b, Value x, const ElementType& type, bool saturate);

}  // namespace graphc::onnx
