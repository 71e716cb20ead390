// The form of an attention kernel, and its `Problem` (see cuda/templates/attention_tile.cuh).
#pragma once

#include <optional>
#include <string>

#include "codegen/kernel/key_mask.h"
#include "codegen/kernel/product_forms.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc::kernel {

// Two products. Their operands' vectors run along the features, and between them `score` turns one
// `product` into a logit. Heads that share their keys count as one.
struct AttentionForm {
  DType dtype = DType::kF32;
  SharedSizes scores;
  SharedSizes output;
  OperandForm q;
  OperandForm k;
  OperandForm v;
  EpilogueForm score;
  EpilogueForm epilogue;
  KeyMask mask;
  std::optional<EpilogueForm> sink;  // at `batch` and `m`
  bool nan_rows_are_zero = false;
  bool masked_rows_are_zero = false;
};
AttentionForm lower_attention(const Function& body, ProductVectors widest);

// Returns the expression that makes one from the kernel's parameters.
std::string print_problem(const AttentionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out);

}  // namespace graphc::kernel
