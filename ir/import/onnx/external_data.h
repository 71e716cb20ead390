// The files in which a model keeps its weights. The model names them, so it is not trusted to stay
// in its folder.
#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "core/support/files.h"

namespace graphc::onnx {

class ExternalData {
 public:
  // "location", "offset" and "length".
  using Entries = std::map<std::string_view, std::string_view>;

  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  // `expected` is the length if the entries give none.
  SharedBytes read(const Entries& entries, size_t expected);

 private:
  std::filesystem::path model_;
  std::map<std::string_view, SharedBytes> files_;
};

}  // namespace graphc::onnx
