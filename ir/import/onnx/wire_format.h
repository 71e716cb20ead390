// What must be read from an ONNX file's encoding before protobuf parses it, which would copy the
// weights and allocate whatever the file lists.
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

// Throws InputError if the file has too many nodes, or subgraphs that nest too deeply.
void check_encoded_size(std::span<const std::byte> file);

// Gives nothing if the file is not well-formed.
std::optional<SeparatedModel> separate_weights(std::span<const std::byte> file);

}  // namespace graphc::onnx
