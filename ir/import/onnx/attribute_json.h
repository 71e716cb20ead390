// A node's attributes as the JSON object that a plugin receives.
#pragma once

#include <string>

#include "ir/import/onnx/call.h"

namespace graphc::onnx {

// A tensor becomes a flat list of its elements. A subgraph becomes null.
std::string attributes_as_json(const BoundAttributes& attributes, TensorLoader& tensors);

}  // namespace graphc::onnx
