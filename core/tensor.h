// A dense, row-major array in host memory. Copies share their data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/scalar.h"

namespace graphc {

class Tensor {
 public:
  Tensor() = default;

  static Tensor zeros(DType dtype, std::vector<int64_t> shape);
  static Tensor filled(Scalar value, std::vector<int64_t> shape = {});
  static Tensor copy_of(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes);
  // Uses `bytes` in place and keeps `owner` alive. Misaligned bytes are copied instead.
  static Tensor borrow(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
                       std::shared_ptr<const void> owner);
  template <typename T>
  static Tensor from_vector(DType dtype, const std::vector<int64_t>& shape,
                            const std::vector<T>& values) {
    return copy_of(dtype, shape, std::as_bytes(std::span(values)));
  }

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t element_count() const { return static_cast<int64_t>(bytes_.size()) / byte_width(dtype_); }

  std::span<const std::byte> bytes() const { return bytes_; }
  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes_.data());
  }
  // Only for filling a tensor that zeros() has just made.
  template <typename T = std::byte>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
  }

  // By row-major position.
  Scalar at(int64_t position) const;
  void set(int64_t position, Scalar value);

  Tensor reshaped(std::vector<int64_t> shape) const;
  std::string type_string() const;  // "f32[2, 3]"

  // Same type, same shape, same bytes.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_ = DType::kF32;
  std::vector<int64_t> shape_ = {0};
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Throws InputError for a negative size or an overflow.
int64_t byte_count(DType dtype, std::span<const int64_t> shape);

}  // namespace graphc
