// How a product's operands lie in memory, where that allows a faster way to read them.
#pragma once

#include <optional>

#include "codegen/kernel/product_forms.h"
#include "core/artifact/manifest.h"

namespace graphc {

// `lines` is the product's rows for A, and its columns for B. The result's `parameter` is a
// position among the body's parameters, and its `box_lines` is left to the schedule.
std::optional<manifest::TensorMap> as_matrix(const kernel::OperandForm& operand, Size lines,
                                             Size depth);

// For attention's keys or values, where each batch may start anywhere: the whole buffer, in lines
// that are as far apart as the keys. `key` names the index that counts those.
std::optional<manifest::TensorMap> as_lines_of_buffer(const Function& body,
                                                      const kernel::OperandForm& operand,
                                                      std::string_view key, int depth);

// Whether each vector is followed in memory by the same one of the next batch.
bool interleaves_batches(const kernel::OperandForm& operand);

// Whether a computed operand is only converted, in vectors of 16 bytes.
bool is_only_converted(const kernel::OperandForm& operand, DType dtype);

}  // namespace graphc
