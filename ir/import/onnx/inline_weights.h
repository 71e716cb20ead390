// Takes the weights out of an ONNX file before protobuf parses it, since it would copy them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace graphc::onnx {

struct SeparatedModel {
  std::string structure;  // a ModelProto whose graph's initializers have no raw_data
  std::vector<std::span<const std::byte>> raw_data;  // of each of them, in the file
};

// Gives nothing if the file is not well-formed.
std::optional<SeparatedModel> separate_weights(std::span<const std::byte> file);

}  // namespace graphc::onnx
