// A tensor as PyTorch saves it: a window, given by strides, into a storage that others may share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/files.h"
#include "core/tensor/tensor.h"

namespace graphc::fx {

struct StoredTensor {
  DType dtype = DType::kF32;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;  // in elements, as is the offset
  int64_t offset = 0;
  SharedBytes storage;
  std::string problem;  // why it cannot be used, if it cannot

  static StoredTensor from(const Tensor& tensor);

  // Row-major data is borrowed; any other layout is copied. Throws InputError if the window does
  // not fit the storage.
  Tensor load() const;
  int64_t copied_bytes() const;  // by load()
  // For a complex tensor: its real and imaginary parts along a new last axis.
  StoredTensor as_pairs() const;
  bool same_window(const StoredTensor& other) const;
  bool may_overlap(const StoredTensor& other) const;
};

// "float32", "long" and so on, as they follow "torch.".
std::optional<DType> parse_torch_dtype(std::string_view name);
// The parts of "complex64", "complexfloat" and so on.
std::optional<DType> parse_complex_part(std::string_view name);

}  // namespace graphc::fx
