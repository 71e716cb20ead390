// A tensor as an ONNX file stores it: inline, in an external file, or sparse.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/tensor.h"
#include "ir/builder/builder.h"
#include "ir/import/onnx/external_data.h"

namespace graphc::onnx {

struct StoredTensor {
  std::string_view name;
  int element_type = 0;
  std::vector<int64_t> shape;

  std::span<const std::byte> data;
  size_t field_width = 0;  // if not 0, each element or packed byte fills this many bytes of `data`
  ExternalData::Entries external;

  // Of a sparse tensor, whose data is in these two instead.
  std::shared_ptr<StoredTensor> sparse_values;
  std::shared_ptr<StoredTensor> sparse_positions;
};

// Borrows from the model's storage and from mapped external files wherever the layout allows.
class TensorLoader {
 public:
  TensorLoader(std::filesystem::path model, std::shared_ptr<const void> storage)
      : external_(std::move(model)), storage_(std::move(storage)) {}

  // Elements narrower than a DType come back as u8: fp8 in the tensor's shape, the rest packed.
  // `stored` must outlive the loader, which remembers it by its address.
  Tensor load(const StoredTensor& stored);
  // A constant, with the nodes that unpack it if it is narrow.
  Value constant(Builder& b, const StoredTensor& stored, std::string_view name);

 private:
  Tensor load_dense(const StoredTensor& stored);
  Tensor load_sparse(const StoredTensor& stored);

  ExternalData external_;
  std::shared_ptr<const void> storage_;
  std::map<const StoredTensor*, Tensor> loaded_;  // a function's constants are loaded for each call
  uint64_t sparse_bytes_ = 0;                     // as stored
  uint64_t densified_bytes_ = 0;
};

}  // namespace graphc::onnx
