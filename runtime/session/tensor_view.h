// Tensors and buffers in memory that somebody else owns, on either device.
#pragma once

#include <vector>

#include "core/tensor/tensor.h"
#include "runtime/execute/stage.h"

namespace graphc {

// Dense and row-major.
struct TensorView {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  Address address = 0;
  Device device = Device::kHost;

  static TensorView of(const Tensor& tensor) {
    return {tensor.dtype(), tensor.shape(), address_of(tensor.bytes().data())};
  }
  MemoryRegion region() const { return {address, byte_count(dtype, shape), device}; }
};

inline std::string type_string(const TensorView& tensor) {
  return std::string(to_string(tensor.dtype)) +
         to_string(Shape(tensor.shape.begin(), tensor.shape.end()));
}

// Where an output goes. Without an address, it stays in the session's own memory on that device.
struct OutputBuffer {
  Device device = Device::kHost;
  Address address = 0;
  int64_t bytes = 0;
};

}  // namespace graphc
