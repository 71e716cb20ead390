// An ONNX file as plain structs, so that only the reader needs protobuf's headers.
// Every string_view and span points into Model::storage.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/import/onnx/stored_tensor.h"

namespace graphc::onnx {

struct Graph;
using Names = std::vector<std::string_view>;

struct Attribute {
  std::string_view name;
  std::string_view reference;  // the enclosing function's attribute that this one stands for
  std::variant<std::monostate, int64_t, double, std::string_view, std::vector<int64_t>,
               std::vector<double>, Names, std::shared_ptr<StoredTensor>, std::shared_ptr<Graph>>
      value;

  Graph* graph() const {
    const auto* graph = std::get_if<std::shared_ptr<Graph>>(&value);
    return graph ? graph->get() : nullptr;
  }
};

struct NodeRecord {
  std::string_view name;    // its first output's, if it has none of its own
  std::string_view domain;  // empty for the default one
  std::string op;           // with the domain: "Add", "com.microsoft.Gelu"
  std::string_view overload;
  Names inputs;  // an empty name is an omitted input or output
  Names outputs;
  std::vector<Attribute> attributes;

  std::string label() const;  // for messages: "node 'y' (Add)"
};

struct Dimension {
  std::optional<int64_t> size;
  std::string_view name;
};

struct ValueInfo {
  std::string_view name;
  bool is_tensor = true;
  int element_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<NodeRecord> nodes;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> hints;  // of inner values; often stale
  std::vector<StoredTensor> initializers;
};

using Opsets = std::map<std::string_view, int>;  // by domain

struct LocalFunction {
  Graph body;
  Opsets opsets;
  std::vector<Attribute> defaults;
};

struct Model {
  int64_t ir_version = 0;
  Opsets opsets;
  Graph graph;
  // By operator and overload.
  std::map<std::pair<std::string, std::string_view>, LocalFunction> functions;
  std::shared_ptr<const void> storage;

  const LocalFunction* function_called_by(const NodeRecord& node) const;  // or null
};

// The nodes of every graph come back in dependency order.
Model read_model(const std::filesystem::path& path);

}  // namespace graphc::onnx
