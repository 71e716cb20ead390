// Hands a matmul, an attention or a convolution to the host's template for it.
#pragma once

#include <set>
#include <string>

#include "codegen/kernel/lowering.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc {

struct ProductCall {
  std::string schedule;
  std::set<std::string> includes;
  std::string function;
  std::string arguments;
  int64_t granule = 1;  // a band must start at a multiple of this many lines
};

// The Problem goes to `preamble`.
ProductCall print_product(const Function& body, kernel::Vectors vectors,
                          kernel::Signature& signature, kernel::SourceWriter& preamble);

}  // namespace graphc
