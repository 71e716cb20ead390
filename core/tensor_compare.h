// Compares a result with what was expected, and finds the worst element.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor.h"

namespace graphc {

struct Comparison {
  bool matches = true;
  // The largest difference, as a share of the largest finite magnitude expected. Infinite if the
  // types or shapes differ, or an integer, a NaN or an infinity does.
  double error = 0;
  // Such as "error 3.1e-03 at [0, 17]: 0.52, expected 0.51 (4 of 768 elements are off)".
  std::string summary;
};

// Floats may be off by `tolerance`; all else must be equal. A bf16 tensor may stand against the f32
// one that a .npy file holds for it.
Comparison compare_tensors(const Tensor& got, const Tensor& expected, double tolerance);

// What to allow an output of type `dtype` from a model compiled at `precision`, such as "tf32".
double default_tolerance(std::string_view precision, DType dtype);

}  // namespace graphc
