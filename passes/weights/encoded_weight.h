// Takes a matmul's weight apart into levels, scales and zero points, and stores each as the
// device's kernels want it.
#pragma once

#include <functional>
#include <optional>

#include "ir/builder/builder.h"
#include "passes/weights/packing.h"

namespace graphc {

// One code of the format for each element.
struct Codes {
  Value value;
  Format format = Format::kU8;
};

// The codes behind a value that only moves and converts what is stored. `leaf` gives the builder's
// value for one of the value's own function.
std::optional<Codes> codes_of(Builder& builder, Value value,
                              const std::function<Value(Value)>& leaf);

struct PackedWeight {
  Value weight;
  Value levels;   // an `unpack`, or a view of one
  int shift = 0;  // by which they are higher than the model's
  bool is_in_layout = false;
};

// The matmul belongs to another function. Nothing, if its right operand is not known when
// compiling, or is a plain matrix for which the device has no packing.
std::optional<PackedWeight> pack_encoded(Builder& builder, const Node& matmul,
                                         std::optional<Format> activation_format);

// The levels of a weight, past its casts and its `dequantize`.
Value levels_in(Value weight);

}  // namespace graphc
