// A tensor as an ONNX file stores it: inline, in an external file, or sparse.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "core/tensor.h"
#include "ir/builder.h"

namespace graphc::onnx {

struct StoredTensor {
  std::string_view name;
  int element_type = 0;
  std::vector<int64_t> shape;

  std::span<const std::byte> data;
  size_t field_width = 0;  // if not 0, each element or packed byte fills this many bytes of `data`
  std::map<std::string_view, std::string_view> external;  // "location", "offset" and "length"

  // Of a sparse tensor, whose data is in these two instead.
  std::shared_ptr<StoredTensor> sparse_values;
  std::shared_ptr<StoredTensor> sparse_positions;
};

// Borrows from the model's storage and from mapped external files wherever the layout allows.
class TensorLoader {
 public:
  TensorLoader(std::filesystem::path folder, std::shared_ptr<const void> storage)
      : folder_(std::move(folder)), storage_(std::move(storage)) {}

  // Elements narrower than a DType come back as u8: fp8 in the tensor's shape, the rest packed.
  Tensor load(const StoredTensor& stored);
  // A constant, with the nodes that unpack it if it is narrow.
  Value constant(Builder& b, const StoredTensor& stored, std::string_view name);

 private:
  Tensor load_dense(const StoredTensor& stored);
  Tensor load_sparse(const StoredTensor& stored);
  SharedBytes external_bytes(const StoredTensor& stored, size_t expected);

  std::filesystem::path folder_;
  std::shared_ptr<const void> storage_;
  std::map<std::string_view, SharedBytes> files_;
};

}  // namespace graphc::onnx
