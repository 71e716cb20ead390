// An artifact's inputs and outputs, in Triton's terms.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/include/graphc.hpp"
#include "runtime/triton/triton_api.h"

namespace graphc::triton {

// With -1 for a size that varies, where it describes a model's tensor.
using Dims = std::vector<int64_t>;

std::string to_string(const Dims& dims);

struct ElementType {
  GraphcDType own;
  DataType triton;
  std::string_view name;  // in a configuration
  size_t bytes;
};

struct Port {
  std::string name;
  int32_t index;
  ElementType type;
  Dims shape;
  std::vector<GraphcRange> ranges;
  std::string shape_text;
  bool has_default;
};

struct Signature {
  explicit Signature(const api::Model& model);

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool has_states;
  std::optional<GraphcRange> batch;
  std::string why_no_batch;
};

// Null if there is none.
const Port* find_port(const std::vector<Port>& ports, std::string_view name);

}  // namespace graphc::triton
