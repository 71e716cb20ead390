// Compares a result with what was expected, and finds the worst element.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor/tensor.h"

namespace graphc {

struct Comparison {
  bool matches = true;
  // The least tolerance that would do. Infinite if the types or shapes differ, or an integer, a NaN
  // or an infinity does.
  double error = 0;
  // Such as "error 3.1e-03 at [0, 17]: 0.52, expected 0.51 (4 of 768 elements are off)".
  std::string summary;
};

// A float may be off by `tolerance` times its expected magnitude, or times a scale that a few large
// values cannot inflate (docs/cli.md has the rule). All else must be equal. A bf16 tensor may stand
// against the f32 one that a .npy file holds for it.
Comparison compare_tensors(const Tensor& got, const Tensor& expected, double tolerance);
// The same for a reference from elsewhere, whose type may be wider.
Comparison compare_with_reference(const Tensor& got, const Tensor& reference, double tolerance);

// What to allow an output of type `dtype` from a model compiled at `precision`, such as "tf32".
double default_tolerance(std::string_view precision, DType dtype);

}  // namespace graphc
