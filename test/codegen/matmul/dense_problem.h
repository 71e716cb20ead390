// The test's side of dense_problem.inc: the text of its kernels, their data, and the right answers.
#pragma once

#include <string>
#include <vector>

#include "core/tensor/tensor.h"

namespace graphc::test {

struct OperandForm {
  bool along_k = true;
  int vector = 1;
  bool in_memory = true;
};

struct ProblemForm {
  DType dtype = DType::kF32;
  OperandForm a;
  OperandForm b;
  int out_vector = 1;
  bool wide_index = false;

  std::string element() const;
  std::string index() const { return wide_index ? "long long" : "int"; }
  std::string type() const;  // DenseProblem<...>
};

// Successive numbers give all four layouts in turn, with other vector widths and sources each time.
ProblemForm numbered_form(DType dtype, unsigned number);

std::string dense_problem_source();

struct Extents {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// The operands are small integers, so every element type and order of summation is exact.
struct ProblemData {
  // Rounds the extents up to what the form's vectors need.
  ProblemData(const ProblemForm& form, Extents wanted);

  // Empty if `out` holds what it started with plus the product.
  std::string first_difference() const;

  Extents extents;
  Tensor a;
  Tensor b;
  Tensor out;
  std::vector<float> expected;
};

}  // namespace graphc::test
