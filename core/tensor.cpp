#include "core/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/error.h"

namespace graphc {
namespace {

std::string describe(DType dtype, std::span<const int64_t> shape) {
  std::string text = fmt::format("{}[", to_string(dtype));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

void require_size(DType dtype, std::span<const int64_t> shape, size_t bytes) {
  const int64_t needed = byte_count(dtype, shape);
  if (static_cast<int64_t>(bytes) != needed) {
    throw InputError("{} needs {} bytes of data, but has {}", describe(dtype, shape), needed,
                     bytes);
  }
}

}  // namespace

int64_t byte_count(DType dtype, std::span<const int64_t> shape) {
  int64_t bytes = byte_width(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      throw InputError("{} is not a possible tensor type", describe(dtype, shape));
    }
  }
  return bytes;
}

Tensor Tensor::zeros(DType dtype, std::vector<int64_t> shape) {
  const auto size = static_cast<size_t>(byte_count(dtype, shape));
  const std::shared_ptr<void> memory(std::calloc(std::max<size_t>(size, 1), 1), std::free);
  if (!memory) throw EnvironmentError("out of host memory for {}", describe(dtype, shape));
  return borrow(dtype, std::move(shape), {static_cast<std::byte*>(memory.get()), size}, memory);
}

Tensor Tensor::filled(Scalar value, std::vector<int64_t> shape) {
  Tensor tensor = zeros(value.dtype(), std::move(shape));
  if (value.bits() == 0) return tensor;
  for (int64_t position = 0; position < tensor.element_count(); ++position) {
    tensor.set(position, value);
  }
  return tensor;
}

Tensor Tensor::copy_of(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  require_size(dtype, shape, bytes.size());
  Tensor tensor = zeros(dtype, std::move(shape));
  std::copy(bytes.begin(), bytes.end(), tensor.mutable_data());
  return tensor;
}

Tensor Tensor::borrow(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
                      std::shared_ptr<const void> owner) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % byte_width(dtype) != 0) {
    return copy_of(dtype, std::move(shape), bytes);
  }
  require_size(dtype, shape, bytes.size());
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.bytes_ = bytes;
  tensor.owner_ = std::move(owner);
  return tensor;
}

Scalar Tensor::at(int64_t position) const {
  return Scalar::from_bytes(dtype_, bytes_.data() + position * byte_width(dtype_));
}

void Tensor::set(int64_t position, Scalar value) {
  value.cast(dtype_).store(mutable_data() + position * byte_width(dtype_));
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  return borrow(dtype_, std::move(shape), bytes_, owner_);
}

std::string Tensor::type_string() const {
  return describe(dtype_, shape_);
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  return bytes_.empty() || bytes_.data() == other.bytes_.data() ||
         std::memcmp(bytes_.data(), other.bytes_.data(), bytes_.size()) == 0;
}

}  // namespace graphc
