// Python's arithmetic on ints, bools and floats, any of which may be symbolic. The size nodes of a
// graph, its SymPy expressions and its guards all come down to this.
#pragma once

#include <string_view>

#include "ir/builder/builder.h"
#include "ir/import/fx/object.h"

namespace graphc::fx {

// Takes any spelling: "operator.floordiv", "FloorDiv", "torch.sym_max", "Max", "math.trunc".
bool is_number_function(std::string_view name);

// Rounding or comparing an arbitrary symbolic float needs its value when the model runs. Unless
// `may_read_back`, that throws InputError.
Object apply_number_function(Builder& b, std::string_view name, const List& operands,
                             bool may_read_back);

// A number as a 0-d tensor: bool, i64 or f64, unless a type is given.
Value number_as_tensor(Builder& b, const Object& number);
Value number_as_tensor(Builder& b, const Object& number, DType dtype);
// Tensor.item(). An integer must lie in `range`.
Object tensor_as_number(Builder& b, Value x, Range range = {});

}  // namespace graphc::fx
