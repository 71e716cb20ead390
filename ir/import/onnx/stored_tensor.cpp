#include "ir/import/onnx/stored_tensor.h"

#include <cstring>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/onnx/element_type.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

// Rows keep their own bytes where they fill a whole number of them.
std::vector<int64_t> packed_shape(std::vector<int64_t> shape, int bits) {
  if (bits >= 8) return shape;
  const int fields = 8 / bits;
  const int64_t count = byte_count(DType::kU8, shape);
  if (shape.empty() || shape.back() % fields != 0) return {count / fields + (count % fields != 0)};
  shape.back() /= fields;
  return shape;
}

}  // namespace

Tensor TensorLoader::load_dense(const StoredTensor& stored) {
  const ElementType& type = element_type(stored.element_type);
  const DType dtype = type.is_narrow() ? DType::kU8 : type.dtype;
  std::vector<int64_t> shape = packed_shape(stored.shape, type.bits);
  const size_t width = byte_width(dtype);
  const size_t bytes = byte_count(dtype, shape);

  const SharedBytes source = stored.external.empty() ? SharedBytes{stored.data, storage_}
                                                     : external_.read(stored.external, bytes);
  const size_t stride = stored.external.empty() ? std::max(stored.field_width, width) : width;
  if (source.size() % stride != 0 || source.size() / stride != bytes / width) {
    throw InputError("its shape needs {} values, but it holds {}", bytes / width,
                     source.size() / stride);
  }
  if (stride == width) return Tensor::borrow(dtype, std::move(shape), source.bytes, source.owner);
  Tensor tensor = Tensor::zeros(dtype, std::move(shape));
  for (size_t i = 0; i < bytes / width; ++i) {
    std::memcpy(tensor.mutable_data() + i * width, &source.bytes[i * stride], width);
  }
  return tensor;
}

Tensor TensorLoader::load_sparse(const StoredTensor& stored) {
  if (element_type(stored.element_type).bits < 8) {
    throw InputError("sparse tensors of packed elements are not supported; store it dense");
  }
  const Tensor values = load_dense(*stored.sparse_values);
  sparse_bytes_ += values.byte_size();
  densified_bytes_ += byte_count(values.dtype(), stored.shape);
  limits::expansion_of(sparse_bytes_, "store it dense, as external data").check(densified_bytes_);
  Tensor tensor = Tensor::zeros(values.dtype(), stored.shape);
  if (values.element_count() == 0) return tensor;
  // Each value has either a row-major position or one coordinate for each axis.
  const Tensor positions = load_dense(*stored.sparse_positions);
  const std::vector<int64_t> extents =
      positions.shape().size() == 2 ? stored.shape : std::vector{tensor.element_count()};
  if (positions.element_count() != values.element_count() * std::ssize(extents)) {
    throw InputError("its sparse indices do not match its values");
  }
  int64_t next = 0;
  for (int64_t i = 0; i < values.element_count(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = positions.at(next++).as_int();
      if (index < 0 || index >= extent) throw InputError("sparse index {} is out of range", index);
      position = position * extent + index;
    }
    tensor.set(position, values.at(i));
  }
  return tensor;
}

Tensor TensorLoader::load(const StoredTensor& stored) {
  if (const auto known = loaded_.find(&stored); known != loaded_.end()) return known->second;
  try {
    return loaded_[&stored] = stored.sparse_values ? load_sparse(stored) : load_dense(stored);
  } catch (Error& error) {
    if (!stored.name.empty()) error.add_context(fmt::format("tensor '{}'", stored.name));
    throw;
  }
}

Value TensorLoader::constant(Builder& b, const StoredTensor& stored, std::string_view name) {
  const Value value = b.constant(load(stored), std::string(name));
  const std::optional<Format> format = element_type(stored.element_type).format;
  return format ? ops::unpack(b, value, *format, {stored.shape.begin(), stored.shape.end()})
                : value;
}

}  // namespace graphc::onnx
