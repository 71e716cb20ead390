// The forms of kernels that are built around a template: matmul and convolution.
// The comments name the index variables that the template gives.
#pragma once

#include <optional>

#include "codegen/kernel/epilogue.h"
#include "ir/encoding.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {

// The widest vectors that a template takes. One that needs no alignment is the host's.
struct ProductVectors {
  Vectors operands;
  Vectors results;
};

// Indexed by `batch` and by two of `m`, `n` and `k`. The one that vectors run along is counted in
// vectors, as `vector`.
struct OperandForm {
  Program program;
  Block block;
  bool along_depth = true;
  bool in_memory = false;  // the block only finds an address
  // On the host, an operand in memory has one lane, and lies in contiguous runs of this length.
  // 0 stands for the whole line.
  int run = 1;
};

ProductSizes sizes_of(const Node& matmul);
// `directions` are the values of along_depth to try, the preferred one first.
OperandForm lower_left_operand(Value value, const SharedSizes& sizes, Vectors widest,
                               std::initializer_list<bool> directions);
OperandForm lower_right_operand(Value value, const SharedSizes& sizes, Vectors widest,
                                std::initializer_list<bool> directions);

// The one batch whose product is wanted for row `m`.
struct ChoiceForm {
  Program program;
  Block block;
};

struct MatmulForm {
  DType dtype = DType::kF32;
  ProductSizes sizes;
  OperandForm a;
  OperandForm b;
  EpilogueForm epilogue;
  std::optional<OperandEncoding> b_encoding;  // beside `b`, for a template that knows its layout
  struct Factors {
    Format a;
    Format b;
  };
  std::optional<Factors> factors;  // if `a` and `b` give codes of 8 bits
  std::optional<ChoiceForm> choice;
};
// The kernel's buffer that holds a stored matrix, or a view of it.
int buffer_of(Value data);
MatmulForm lower_matmul(const Function& body, ProductVectors widest);
// The same over the operands' codes, if both are 8-bit floats that tensor cores multiply.
std::optional<MatmulForm> lower_byte_floats(const Function& body, ProductVectors widest);

// A convolution that passes/lower/winograd.h or depthwise.h has prepared. `m` counts pixels.
struct ConvolutionForm {
  Size columns;
  OperandForm pixels;
  std::optional<int> taps;  // buffers
  int transformed_taps = 0;
  EpilogueForm epilogue;
  DType dtype = DType::kF32;  // of the pixels
};
ConvolutionForm lower_convolution(const Function& body, ProductVectors widest);

}  // namespace graphc::kernel
