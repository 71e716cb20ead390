// A dense, row-major array in host memory. Copies share their data.
//
// A large weight is deferred: it keeps what it is made from, such as a part of a mapped file, and
// has no memory of its own until it is read. A compile thus holds few weights at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/dtype.h"
#include "core/tensor/scalar.h"

namespace graphc {

class Tensor {
 public:
  struct Recipe {
    std::string method;  // equal methods must make equal tensors of equal ingredients
    std::vector<Tensor> ingredients;
    std::function<Tensor(std::span<const Tensor>)> make;
  };

  Tensor() = default;

  static Tensor zeros(DType dtype, std::vector<int64_t> shape);
  static Tensor filled(Scalar value, std::vector<int64_t> shape = {});
  static Tensor copy_of(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes);
  // Uses `bytes` in place and keeps `owner` alive. Misaligned bytes are copied to be read.
  static Tensor borrow(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
                       std::shared_ptr<const void> owner);
  // A small tensor, or the end of a long chain of recipes, is made at once.
  static Tensor deferred(DType dtype, std::vector<int64_t> shape, Recipe recipe);
  template <typename T>
  static Tensor from_vector(DType dtype, const std::vector<int64_t>& shape,
                            const std::vector<T>& values) {
    return copy_of(dtype, shape, std::as_bytes(std::span(values)));
  }

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t element_count() const { return byte_size_ / byte_width(dtype_); }
  int64_t byte_size() const { return byte_size_; }

  // A deferred tensor keeps its data once these have made it.
  std::span<const std::byte> bytes() const {
    return deferred_ ? made().bytes() : std::span(data_, byte_size_);
  }
  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes().data());
  }
  // A tensor with the data in memory, which this one does not keep.
  Tensor loaded() const;
  // Shows the bytes at any alignment, and then gives their memory back.
  void stream(const std::function<void(std::span<const std::byte>)>& read) const;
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
  // The same, without making anything: tensors from different recipes count as different.
  bool is_made_like(const Tensor& other) const;
  size_t hash() const;  // agrees with is_made_like

 private:
  struct Deferred;
  const Tensor& made() const;

  DType dtype_ = DType::kF32;
  std::vector<int64_t> shape_ = {0};
  const std::byte* data_ = nullptr;  // if the tensor is deferred, null or misaligned
  int64_t byte_size_ = 0;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<Deferred> deferred_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Throws InputError for a negative size or an overflow.
int64_t byte_count(DType dtype, std::span<const int64_t> shape);

}  // namespace graphc
