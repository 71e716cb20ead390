// Moves the codes of a format between one for each element and their stored layout.
#pragma once

#include <vector>

#include "core/tensor/tensor.h"
#include "ir/attributes.h"

namespace graphc::eval {

// The elements of the tensor that stores a tensor of this shape.
int64_t stored_count(Format format, const Layout& layout, const std::vector<int64_t>& shape);

// A code of fewer than 8 bits is the low bits of a byte. The stored tensor has one axis.
Tensor store_codes(const Tensor& codes, Format format, const Layout& layout);
Tensor load_codes(const Tensor& stored, Format format, const Layout& layout,
                  const std::vector<int64_t>& shape);

}  // namespace graphc::eval
