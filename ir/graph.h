// The IR: typed SSA with value semantics. A function is a list of nodes in which operands come
// first. Finished functions never change: a pass builds new ones (see ir/rewrite.h).
// Tensors reach a function only through its parameters; size symbols are visible everywhere.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/artifact/report.h"
#include "core/size/size.h"
#include "core/target/device.h"
#include "core/tensor/dtype.h"
#include "ir/attributes.h"
#include "ir/op.h"

namespace graphc {

struct Type {
  DType dtype = DType::kF32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Size element_count() const { return product(shape); }
  Size bytes() const { return element_count() * byte_width(dtype); }
  std::string to_string() const;  // "f32[batch, 4]"
  bool operator==(const Type&) const = default;
};

struct Node;

// One result of a node. A default-constructed Value is "none".
struct Value {
  const Node* node = nullptr;
  int result = 0;

  explicit operator bool() const { return node != nullptr; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  Size size(int axis) const;  // negative axes count from the end
  bool is(Op op) const;
  bool operator==(const Value&) const = default;
};

// Positions in Module::sources, sorted and distinct.
using Origins = std::vector<int>;
void merge_into(Origins& origins, const Origins& more);

struct Node {
  Op op = Op::kParameter;
  std::vector<Value> operands;
  std::vector<Type> types;
  Attributes attributes;
  Origins origins;
  Device device = Device::kCuda;  // means nothing for a leaf
  int partition = 0;              // set by partitioning
  int id = 0;                     // its position in the function

  OpKind kind() const { return info(op).kind; }
  Value value(int result = 0) const { return {this, result}; }
  const Type& type() const { return types.front(); }
  template <typename Attribute>
  const Attribute& get() const {
    return std::get<Attribute>(attributes);
  }
};

inline const Type& Value::type() const {
  return node->types[result];
}
inline bool Value::is(Op op) const {
  return node->op == op;
}

struct KernelDescription;

class Function {
 public:
  explicit Function(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  const std::vector<Value>& parameters() const { return parameters_; }
  const std::vector<Value>& results() const { return results_; }
  // Only a fusion's body has one.
  const KernelDescription* description() const { return description_.get(); }

  // Sets the node's id, and a parameter's position.
  const Node& append(Node node);
  void add_origins(const Node& node, const Origins& origins);
  void set_results(std::vector<Value> results) { results_ = std::move(results); }
  void describe(KernelDescription description);

 private:
  std::string name_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<Value> parameters_;
  std::vector<Value> results_;
  std::shared_ptr<const KernelDescription> description_;
};

// A node of the model that the user gave.
struct SourceNode {
  std::string name;
  std::string op;
  int region = -1;  // the outermost marked region that holds it
  bool on_host = false;
  std::string in_floats;  // why this product of quantized operands is not one of integers
};

// One call of an ONNX function or of an FX invoke_subgraph, inlined at import.
struct Region {
  std::string name;  // the same for every call of one function
};

struct Input {
  std::string name;
  std::optional<Tensor> default_value;
};

struct Carried;  // see ir/carried.h

// A tensor that keeps its value from one run to the next.
struct State {
  std::string name;
  Tensor initial;
  std::shared_ptr<const Carried> carried;  // if --carry made it, in place of `initial`
};

// `main` takes the inputs and then the states, and returns the outputs and then the new states.
struct Module {
  FunctionRef main;
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::vector<State> states;
  std::vector<SourceNode> sources;
  std::vector<Region> regions;
  Report report;
};

}  // namespace graphc

template <>
struct std::hash<graphc::Value> {
  size_t operator()(const graphc::Value& value) const noexcept {
    return std::hash<const graphc::Node*>{}(value.node) + value.result;
  }
};
