// The test's side of biased_attention.inc: the text of its kernels, their data, and the right
// answers.
#pragma once

#include <string>
#include <vector>

#include "codegen/cuda/attention_schedule.h"
#include "core/tensor/tensor.h"

namespace graphc::test {

struct AttentionForm {
  DType dtype = DType::kF16;
  int depth = 64;
  int value_depth = 64;
  int widest_vector = 8;
  bool in_memory = true;
  bool nan_rows_are_zero = false;
  bool wide_index = false;

  std::string type() const;  // BiasedAttention<...>
  // Defines the kernel `attend`. Its sizes are arguments, so it serves many shapes.
  std::string kernel_source(const Schedule& schedule) const;
};

struct AttentionExtents {
  int batch;
  int queries;
  int keys;
  int diagonal = 1 << 20;  // query m sees the keys before m + diagonal
};

enum class Bias {
  kAwkwardRows,  // successive rows have masks, infinities, NaN and huge scores
  kOneRow,       // ordinary values, shared by all queries
};

struct AttentionData {
  AttentionData(const AttentionForm& form, AttentionExtents extents, Bias kind);

  // Empty if `out` is close to a softmax in double precision.
  std::string first_difference() const;

  AttentionExtents extents;
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor bias;
  int bias_stride;
  float scale;
  Tensor out;
  std::vector<double> expected;
  double tolerance;
};

}  // namespace graphc::test
