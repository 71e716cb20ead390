// The builder's private state, shared by the files that implement it.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/builder/builder.h"
#include "ir/builder/trace.h"

namespace graphc {

// A function under construction.
struct Builder::Scope {
  explicit Scope(std::string name) : function(std::make_shared<Function>(std::move(name))) {}

  bool owns(Value value) const {
    const auto& nodes = function->nodes();
    const auto id = static_cast<size_t>(value.node->id);
    return id < nodes.size() && nodes[id].get() == value.node;
  }

  Value add_parameter(std::string name, Type type) const {
    Node node{Op::kParameter, {}, {std::move(type)}, attr::Parameter{0, std::move(name)}};
    return function->append(std::move(node)).value();
  }

  // A copy that takes `operands`. If it `is_measured`, the scope around it binds what it measured.
  FunctionRef as_branch(const std::vector<Value>& operands, bool is_measured) const;

  std::shared_ptr<Function> function;
  std::vector<Value> captured;  // values of the enclosing scope, in parameter order
  std::unordered_map<Value, Value> captures;
  std::unordered_set<Size> required;
  std::unordered_map<Value, std::map<int64_t, Size>> read;  // by element position
  // The `if` nodes that only measure a later one's sizes, and the reads of what they give.
  std::unordered_set<const Node*> measuring;
  // The nodes that the measuring `if` has computed already, with the parameters that bring them in.
  std::unordered_map<const Node*, Value> handed_over;
};

using SizeSet = std::map<std::string, Size>;  // by text, so that the order is canonical

struct Builder::Facts {
  Traces traces;
  std::unordered_set<std::string> symbol_names;
  std::unordered_map<std::string, int> next_suffix;
  std::unordered_map<Size, std::unordered_map<Size, Size>> broadcasts;
  std::unordered_map<Size, SizeSet> broadcast_parts;
  std::unordered_map<Size, std::unordered_map<Size, bool>> may_stretch;
  // Traces are keyed by address, so the nodes of an abandoned scope must stay allocated.
  std::vector<FunctionRef> nested;
};

}  // namespace graphc
