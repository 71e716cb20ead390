// An FX program in memory. The archive reader and the text parsers all produce this one form.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/import/fx/archive/stored_tensor.h"
#include "ir/import/fx/object.h"

namespace graphc::fx {

// Targets that only rename values, and so are no source nodes.
inline constexpr std::string_view kIdentity = "identity";
inline constexpr std::string_view kGetItem = "operator.getitem";
// Runs its first argument, a subgraph, on the others.
inline constexpr std::string_view kCallModule = "call_module";

// What the file says of a value. Sizes are the text of SymPy or Python expressions.
struct Record {
  enum class Kind : uint8_t { kUnknown, kTensor, kNumber };

  std::string name;  // may be empty
  Kind kind = Kind::kUnknown;
  Object dtype;                    // a DType, a ComplexType, or Unusable
  std::vector<std::string> sizes;  // of a tensor; a number's one entry is its value
  std::vector<std::string> strides;
};

struct Argument {
  std::string keyword;  // empty if given by position
  Object value;
};

struct Node {
  std::string name;
  std::string target;  // such as "aten.add.Tensor", "higher_order.cond" or "operator.mul"
  std::vector<Argument> arguments;
  std::vector<Record> results;  // one for each item if the result is a tuple or a list
  bool is_indexed = false;      // a text dump takes items of the result
  int line = 0;                 // in a text dump
};

struct Graph {
  std::string name;
  std::vector<std::string> parameters;  // of a subgraph
  std::vector<Node> nodes;
  Object result;
};

struct ProgramInput {
  enum class Role : uint8_t {
    kUnknown,  // a weight if --weights has it
    kData,
    kWeight,
    kConstant,  // `value` is already baked into the nodes
  };

  Record record;
  Role role = Role::kUnknown;
  std::string target;  // a weight's name in the model, such as "layers.0.weight"
  std::optional<StoredTensor> stored;
  Object value;
  // The graph reads it as an attribute, so subgraphs see it too. Users know it by its target.
  bool is_attribute = false;
  bool is_persistent = true;  // a weight that the model's state dict has

  const std::string& user_name() const { return is_attribute ? target : record.name; }
  const std::string& model_name() const { return target.empty() ? record.name : target; }
};

struct Program {
  std::vector<ProgramInput> inputs;
  Graph main;
  std::vector<std::unique_ptr<Graph>> subgraphs;
  // A functionalized program returns new values for its inputs: position in the result -> the
  // input's target, or else its name.
  std::map<size_t, std::string> mutations;
  std::map<std::string, Range> ranges;  // by symbol or expression
  std::vector<std::string> guards;      // Python conditions on the inputs
};

// "torch.ops.aten.relu.default" is "aten.relu.default", and "_operator.mul" is "operator.mul".
std::string canonical_target(std::string_view target);

}  // namespace graphc::fx
